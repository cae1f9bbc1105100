package consumer

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/group"
	"github.com/seenlog/seenlog/internal/logging"
	"github.com/seenlog/seenlog/oauth"
)

// CommitMode says when a record is finished and when offsets are committed. In every mode an ID
// is stored before its offset is committed, and no commit passes an unfinished record.
type CommitMode int

const (
	// CommitAfterProcess commits as soon as records finish. The next records do not wait for it.
	CommitAfterProcess CommitMode = iota
	// CommitPeriodic commits at an interval, and before a partition is given up.
	CommitPeriodic
	// CommitManual keeps a record unfinished, and its ID leased, until [Record.Ack] or
	// [Record.Nack]. Later records are delivered meanwhile, up to the partition's queue limit.
	CommitManual
)

// StartOffset says where a group starts reading.
type StartOffset int

const (
	// StartStored goes on from the group's offsets. A partition whose offset is missing, out of
	// range or from an earlier topic of the same name starts at its earliest record.
	StartStored StartOffset = iota
	// StartEarliest rewinds the group to the earliest records, unless it last ran with this option too.
	StartEarliest
	// StartLatest starts a new group at the end. A group that has offsets goes on from them.
	StartLatest
)

// Builder gathers a consumer's settings. Faults are reported by [Builder.Build].
type Builder struct {
	settings settings
}

// NewConsumer returns a builder with the default settings.
func NewConsumer() *Builder {
	return &Builder{settings: settings{
		logger:         logging.Default(),
		decode:         decodeJSONOrBytes,
		commitInterval: 5 * time.Second,
		firstBackoff:   100 * time.Millisecond,
		longestBackoff: 30 * time.Second,
		drainTimeout:   10 * time.Second,
		queueRecords:   10_000,
		queueBytes:     8 << 20,
	}}
}

// WithDriver chooses the Kafka client, such as franz.Driver(options...). The default is librdkafka with cgo, and
// franz-go without. Members on either client can share a group.
func (b *Builder) WithDriver(driver broadcast.Driver) *Builder {
	b.settings.driver = driver
	return b
}

// WithBaseConfig sets the client's properties, by librdkafka's names: bootstrap.servers, and TLS, SASL and the like.
// With cgo, config is a kafka.ConfigMap. Properties that would let a record be skipped are refused, and so are those
// that franz-go lacks, if that is the client.
func (b *Builder) WithBaseConfig(config broadcast.KafkaSettings) *Builder {
	b.settings.base = maps.Clone(config)
	return b
}

// WithOAuthToken sets where the consumer's clients get their SASL/OAUTHBEARER tokens. A repository
// has its own setting for that.
func (b *Builder) WithOAuthToken(source oauth.Source) *Builder {
	b.settings.token = source
	return b
}

// WithGroupID names the consumer group. It is required.
func (b *Builder) WithGroupID(group string) *Builder {
	b.settings.group = group
	return b
}

// WithTarget sets what receives the events. It is required.
func (b *Builder) WithTarget(target Subscriber) *Builder {
	b.settings.target = target
	return b
}

// WithSubscription adds a topic. Call it once for each; one is required.
func (b *Builder) WithSubscription(subscription Subscription) *Builder {
	b.settings.subscriptions = append(b.settings.subscriptions, subscription)
	return b
}

// WithTopicsNeverRecreated lets the consumer read from brokers that give topics no IDs, as Kafka
// before 2.8 does. It cannot notice a recreated topic there, and would lose its first records.
func (b *Builder) WithTopicsNeverRecreated() *Builder {
	b.settings.topicsNeverRecreated = true
	return b
}

// WithRepository turns deduplication on, with a repository or a scope of one. The caller closes the
// repository, after the consumer.
func (b *Builder) WithRepository(repository Repository) *Builder {
	b.settings.repository, b.settings.deduplicates = repository, true
	return b
}

// WithSharedState says that other groups use the IDs of the repository or the inbox on purpose, as after a
// group was renamed, which needs it for one start. Without it such a consumer stops with [ErrOtherGroup].
func (b *Builder) WithSharedState() *Builder {
	b.settings.sharedState = true
	return b
}

// WithObserveMode delivers duplicates too, flagged by [Record.Duplicate], so that they can be
// counted before they are dropped. It needs a repository.
func (b *Builder) WithObserveMode() *Builder {
	b.settings.observe = true
	return b
}

// WithOnDuplicate sets a function that is told of each record that is dropped as a duplicate, before
// its offset is committed. It is called from several goroutines, and holds up the record's partition.
func (b *Builder) WithOnDuplicate(dropped func(*Record)) *Builder {
	b.settings.onDuplicate = dropped
	return b
}

// WithConflictCheck stores a digest of each event's value with its ID. A later record with that ID
// and another value is counted in [Stats.Conflicts] and logged. It then goes to the topic of
// [Builder.WithDeadLetter] at once; without one the consumer stops before it, with
// [repository.ErrConflict]. The target never sees it. If the rule of [Builder.WithIDRule] has a Registry,
// values are compared as decoded, as [eventid.FromContent] compares them.
func (b *Builder) WithConflictCheck() *Builder {
	b.settings.checksConflicts = true
	return b
}

// WithRawPayloadFunc says what [Builder.WithConflictCheck] compares in place of the whole value, as
// when true copies differ in a timestamp. payload is given a copy of the record. If it panics, that
// record's whole value is compared.
func (b *Builder) WithRawPayloadFunc(payload func(*Message) []byte) *Builder {
	b.settings.payloadFunc = payload
	return b
}

// WithIDRule says which headers, key, fields or content make a record's ID. The default is the event_id
// header. If none of a topic's records has the parts, the consumer stops with [ErrNoID]. For the default
// it does so only if it deduplicates, and a record has a similar header, such as eventId.
func (b *Builder) WithIDRule(rule eventid.Rule) *Builder {
	rule.Parts = slices.Clone(rule.Parts)
	b.settings.idRule = rule
	return b
}

// WithRequiredID makes a record without an ID bad input, which the target never sees. It goes to
// the topic of [Builder.WithDeadLetter] at once; without one, the consumer stops with [ErrNoID].
func (b *Builder) WithRequiredID() *Builder {
	b.settings.requireID = true
	return b
}

// WithRawIDFunc replaces the event_id header as the source of IDs. id is given a copy of the record.
// If it returns "" or a placeholder, or panics, the record is known by its place in the log, as one without the
// header is.
func (b *Builder) WithRawIDFunc(id func(*Message) string) *Builder {
	b.settings.idFunc = id
	return b
}

// WithDecoder replaces what turns a value into the target's msg. The default gives decoded JSON,
// with numbers as json.Number, where the value is JSON, and else the bytes. A null value is always
// a nil msg. An error counts as the target's, and as [Permanent] unless it wraps a net.Error.
func (b *Builder) WithDecoder(decode func(kafkaTopic string, value []byte) (any, error)) *Builder {
	b.settings.decode = nil // for Build to report
	if decode != nil {
		b.settings.decode = func(topic string, value []byte) (any, error) { return decode(topic, bytes.Clone(value)) }
	}
	return b
}

// WithContextFunc derives the target's context from ctx and the record's headers, as for a W3C trace
// context. With OpenTelemetry, return propagator.Extract(ctx, propagation.MapCarrier(fields)).
func (b *Builder) WithContextFunc(derive func(ctx context.Context, fields map[string]string) context.Context) *Builder {
	b.settings.contextFunc = derive
	return b
}

// WithTransportProtocolHeader keeps the bulky vtp header, which is otherwise stripped on arrival.
func (b *Builder) WithTransportProtocolHeader() *Builder {
	b.settings.keepTransportProtocol = true
	return b
}

// WithConcurrency runs up to n calls of the target at once, across all partitions. A partition's
// records with one key run one at a time and in order, and those without a key in any order. A
// record that fails holds back only its key, however many records follow it.
//
// Without it, each partition runs one call at a time, which costs less for a very quick target.
func (b *Builder) WithConcurrency(n int) *Builder {
	b.settings.concurrency = &n
	return b
}

// WithCommitMode sets the commit mode. The default is [CommitAfterProcess].
func (b *Builder) WithCommitMode(mode CommitMode) *Builder {
	b.settings.commitMode = mode
	return b
}

// WithCommitInterval sets the interval of [CommitPeriodic]. The default is 5 s.
func (b *Builder) WithCommitInterval(interval time.Duration) *Builder {
	b.settings.commitInterval = interval
	return b
}

// WithStartOffset sets where to start. The default is [StartStored]. The others move the group
// once, when this consumer starts and no other member is running. No rebalance or restart rewinds
// or skips after that.
func (b *Builder) WithStartOffset(start StartOffset) *Builder {
	b.settings.start = start
	return b
}

// WithStartCut moves the group to a complete cut's offsets, once: commits note the cut, so a
// rebalance or a restart goes on from the stored offsets. Topics outside the cut are not moved.
//
// Events whose IDs the repository still holds are dropped as duplicates. Forget those first.
func (b *Builder) WithStartCut(cut cutreader.Cut) *Builder {
	offsets := map[string]map[int32]int64{}
	for _, topic := range cut.Topics {
		offsets[topic.Name] = cut.Offsets(topic.Name)
	}
	b.settings.cut, b.settings.cutStatus = group.NewCut(cut.Group, cut.Epoch, offsets, cut.CompletedAt), cut.Status
	return b
}

// WithRetryBackoff sets the wait after a record's first failure, which doubles up to longest and
// is varied by a fifth. The defaults are 100 ms and 30 s.
func (b *Builder) WithRetryBackoff(first, longest time.Duration) *Builder {
	b.settings.firstBackoff, b.settings.longestBackoff = first, longest
	return b
}

// WithDeadLetter sends a record that has failed so many tries to an existing topic, and leaves its
// ID unmarked. A [Permanent] error sends it at once. Without this option, a record is tried until it succeeds.
func (b *Builder) WithDeadLetter(topic string, tries int) *Builder {
	b.settings.deadLetter = &deadLetterPolicy{topic: topic, tries: tries}
	return b
}

// WithQueueLimit sets how many records, or bytes of them, one partition may hold in memory.
// At either limit the partition is paused. The defaults are 10,000 and 8 MiB.
func (b *Builder) WithQueueLimit(records, size int) *Builder {
	b.settings.queueRecords, b.settings.queueBytes = records, size
	return b
}

// WithMemoryLimit sets how many bytes of records all partitions and the Kafka client may hold
// together. The default is 64 MiB, or eight times the queue limit if that is more. With the target's
// copies and the garbage collector's slack, the process needs several times as much: the default is
// meant for a container of 512 MiB.
func (b *Builder) WithMemoryLimit(size int) *Builder {
	b.settings.memoryLimit = &size
	return b
}

// WithDrainTimeout sets how long a stop or a rebalance waits for work that has begun, before it
// cancels that work's context. The default is 10 s. At most a third of max.poll.interval.ms is used.
func (b *Builder) WithDrainTimeout(timeout time.Duration) *Builder {
	b.settings.drainTimeout = timeout
	return b
}

// WithLogger sets the logger. Without one, warnings and errors go to slog.Default; zerolog.Nop silences them.
func (b *Builder) WithLogger(logger zerolog.Logger) *Builder {
	b.settings.logger = logging.Choose(nil, logger)
	return b
}

// WithSlog is [Builder.WithLogger] for a log/slog logger. With nil, nothing is logged.
func (b *Builder) WithSlog(logger *slog.Logger) *Builder {
	return b.WithLogger(logging.Choose(logger, zerolog.Nop()))
}

// Build returns a consumer that is not yet started, or an error that names every fault.
func (b *Builder) Build() (*Consumer, error) {
	settled, err := b.settings.settle()
	if err != nil {
		return nil, err
	}
	return newConsumer(settled), nil
}
