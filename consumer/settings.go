package consumer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/group"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/oauth"
)

// settings is what the builder gathers. It does not change once settled.
type settings struct {
	driver        broadcast.Driver
	base          broadcast.KafkaSettings
	membership    kafka.Membership // what those two say of it
	group         string
	target        Subscriber
	subscriptions []Subscription
	token         oauth.Source
	logger        zerolog.Logger

	topicsNeverRecreated bool

	repository   Repository
	deduplicates bool
	observe      bool
	sharedState  bool
	admission    *delivery.Admission // set by newConsumer

	idRule    eventid.Rule
	idFunc    func(*Message) string
	requireID bool

	checksConflicts bool
	payloadFunc     func(*Message) []byte
	onDuplicate     func(*Record)
	contextFunc     func(context.Context, map[string]string) context.Context

	decode                func(string, []byte) (any, error)
	keepTransportProtocol bool

	concurrency    *int // nil for one call at a time in each partition
	commitMode     CommitMode
	commitInterval time.Duration
	start          StartOffset
	cut            *group.Cut
	cutStatus      cutreader.Status

	firstBackoff, longestBackoff time.Duration
	deadLetter                   *deadLetterPolicy
	queueRecords, queueBytes     int
	memoryLimit                  *int
	drainTimeout                 time.Duration
}

type deadLetterPolicy struct {
	topic string
	tries int
}

// settle returns a checked copy of the settings.
func (s settings) settle() (*settings, error) {
	var faults faultList
	s.checkRequired(&faults)
	s.checkTopics(&faults)
	s.checkStart(&faults)
	s.checkLimits(&faults)
	s.checkClient(&faults)
	if len(faults) > 0 {
		return nil, fmt.Errorf("build the consumer: %w", errors.Join(faults...))
	}

	s.subscriptions = slices.Clone(s.subscriptions)
	s.logger = s.logger.With().Str("group", s.group).Logger()
	return &s, nil
}

type faultList []error

func (f *faultList) require(ok bool, format string, args ...any) {
	if !ok {
		*f = append(*f, fmt.Errorf(format, args...))
	}
}

// checkClient also chooses the driver, and learns what it makes of the settings.
func (s *settings) checkClient(faults *faultList) {
	if s.driver == nil {
		s.driver = broadcast.DefaultDriver()
	}
	config := s.clientConfig()
	var err error
	if s.membership, err = s.driver.CheckGroup(config); err != nil {
		*faults = append(*faults, fmt.Errorf("WithBaseConfig or WithDriver: %w", err))
		return
	}
	if s.deadLetter == nil {
		return
	}
	if err := s.driver.CheckProducer(config.Config, deadLetterProducer); err != nil {
		*faults = append(*faults, fmt.Errorf("WithBaseConfig, for dead letters: %w", err))
	}
}

func (s *settings) checkRequired(faults *faultList) {
	faults.require(strings.TrimSpace(s.group) != "", "no group: call WithGroupID")
	faults.require(!isNil(s.target), "no target: call WithTarget")
	faults.require(s.decode != nil, "WithDecoder was given nil")
	faults.require(!s.deduplicates || !isNil(s.repository), "WithRepository was given nil")
	faults.require(s.deduplicates || !s.observe, "observe mode cannot tell duplicates without WithRepository")
	faults.require(s.deduplicates || !s.checksConflicts, "WithConflictCheck has nothing to compare with without WithRepository")
	faults.require(!s.observe || !s.checksConflicts, "WithConflictCheck is about records that are dropped, and observe mode drops none: use one")
	faults.require(s.checksConflicts || s.payloadFunc == nil, "WithPayloadFunc does nothing without WithConflictCheck")
	faults.require(s.idFunc == nil || len(s.idRule.Parts) == 0 && !s.idRule.Exact, "WithIDRule and WithIDFunc both give the ID: use one")
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (s *settings) checkTopics(faults *faultList) {
	const rule = "is not a topic's exact name: use 1 to 249 letters, digits, dots, dashes and underscores"
	topics := s.topics()
	faults.require(len(topics) > 0, "no topic: call WithSubscription")
	for i, topic := range topics {
		faults.require(topicName.MatchString(topic), "subscription %.256q %s", topic, rule)
		faults.require(!slices.Contains(topics[:i], topic), "topic %.256q is subscribed to twice", topic)
	}
	if policy := s.deadLetter; policy != nil {
		faults.require(topicName.MatchString(policy.topic), "dead-letter topic %.256q %s", policy.topic, rule)
		faults.require(!slices.Contains(topics, policy.topic),
			"dead-letter topic %.256q is also subscribed to, so its records would go round forever", policy.topic)
		faults.require(policy.tries >= 1, "WithDeadLetter needs at least 1 try, not %d", policy.tries)
	}
}

func (s *settings) checkStart(faults *faultList) {
	faults.require(s.start >= StartStored && s.start <= StartLatest, "unknown start offset %d", s.start)
	if s.cut == nil {
		return
	}
	faults.require(s.start == StartStored, "WithStartCut and WithStartOffset both say where to start: use one")
	faults.require(s.cutStatus == cutreader.Complete, "the cut is %s: start from a complete one", s.cutStatus)
	faults.require(slices.ContainsFunc(s.topics(), s.cut.Covers), "the cut covers none of the subscribed topics")
}

func (s *settings) checkLimits(faults *faultList) {
	faults.require(s.commitMode >= CommitAfterProcess && s.commitMode <= CommitManual, "unknown commit mode %d", s.commitMode)
	if n := s.concurrency; n != nil {
		faults.require(*n >= 1, "the concurrency must be at least 1, not %d", *n)
	}
	faults.require(s.commitInterval > 0, "the commit interval must be positive, not %s", s.commitInterval)
	faults.require(s.firstBackoff > 0 && s.firstBackoff <= s.longestBackoff,
		"the retry backoff must be positive and not shrink, but goes from %s to %s", s.firstBackoff, s.longestBackoff)
	faults.require(s.queueRecords > 0 && s.queueBytes > 0,
		"the queue limits must be positive, not %d records and %d bytes", s.queueRecords, s.queueBytes)
	faults.require(s.memory() > 0, "the memory limit must be positive, not %d", s.memory())
	faults.require(s.drainTimeout > 0, "the drain timeout must be positive, not %s", s.drainTimeout)
}

func (s *settings) topics() []string {
	topics := make([]string, len(s.subscriptions))
	for i, subscription := range s.subscriptions {
		topics[i] = subscription.Topic
	}
	return topics
}

// isNil also catches a nil pointer or function inside an interface.
func isNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || (value.Kind() == reflect.Pointer || value.Kind() == reflect.Func) && value.IsNil()
}
