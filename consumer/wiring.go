package consumer

import (
	"math"
	"time"

	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/group"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/repository"
)

// transportProtocolHeader is headers.TransportProtocolKey, whose package needs cgo.
const transportProtocolHeader = "vtp"

// deadLetterProducer writes each letter where Java's producer would.
var deadLetterProducer = kafka.ProducerConfig{ByKey: true}

// memory returns the limit in bytes. Three quarters of it are for the partitions' queues, an eighth for
// the client's, and the rest for the fetches that are under way.
func (s *settings) memory() int {
	if s.memoryLimit != nil {
		return *s.memoryLimit
	}
	return max(64<<20, 8*min(s.queueBytes, math.MaxInt/8))
}

func (s *settings) clientConfig() kafka.GroupConfig {
	config := kafka.GroupConfig{
		Config: kafka.Config{Kafka: map[string]any{}, Token: s.token, Logger: s.logger},
		Group:  s.group, Topics: s.topics(), Memory: s.memory() / 8,
		// A partition may go over its queue limit by one poll.
		PollRecords: min(kafka.GroupPollRecords, s.queueRecords), PollBytes: min(kafka.GroupPollBytes, s.queueBytes),
	}
	for name, value := range s.base {
		config.Kafka[name] = value
	}
	if !s.keepTransportProtocol {
		config.DropHeader = transportProtocolHeader
	}
	return config
}

func (s *settings) groupConfig(fail func(error)) group.Config {
	var commitInterval time.Duration
	if s.commitMode == CommitPeriodic {
		commitInterval = s.commitInterval
	}
	config := group.Config{
		Driver: s.driver, Client: s.clientConfig(), Membership: s.membership, Fail: fail,
		Start: group.Start(s.start), Cut: s.cut, TopicsNeverRecreated: s.topicsNeverRecreated,
		CommitInterval: commitInterval,
		// A rebalance waits for the drain, and evicts a member that takes too long.
		DrainTimeout: min(s.drainTimeout, s.membership.MaxPoll/3),
		QueueRecords: s.queueRecords, QueueBytes: s.queueBytes, QueuesMemory: int64(max(1, s.memory()/4*3)),
	}
	if s.deadLetter != nil {
		config.DeadLetterTopic = s.deadLetter.topic
	}
	return config
}

func (s *settings) deliveryConfig(fail func(error), letters *deadLetters) delivery.Config {
	config := delivery.Config{
		Group: s.group, Handlers: map[string]delivery.Handler{}, Fail: fail, Admission: s.admission,
		FitID: repository.FitID, ErrConflict: repository.ErrConflict, Observe: s.observe,
		IDRule: s.idRule, IDFunc: s.idFunc, RequireID: s.requireID, ChecksConflicts: s.checksConflicts, PayloadFunc: s.payloadFunc,
		ManualAcks: s.commitMode == CommitManual, FirstBackoff: s.firstBackoff, LongestBackoff: s.longestBackoff,
	}
	for _, subscription := range s.subscriptions {
		config.Handlers[subscription.Topic] = s.handler(subscription)
	}
	if s.deduplicates {
		config.Repository = deliveryRepository{s.repository}
	}
	_, config.TargetDeduplicates = s.target.(delivery.StoringTarget)
	if s.onDuplicate != nil {
		config.OnDuplicate = func(dropped *delivery.Handle) { s.onDuplicate((*Record)(dropped)) }
	}
	if s.concurrency != nil {
		config.Concurrency = *s.concurrency
	}
	if s.deadLetter != nil {
		config.DeadLetter = &delivery.DeadLetterPolicy{Topic: s.deadLetter.topic, Tries: s.deadLetter.tries, Write: letters.write}
	}
	return config
}
