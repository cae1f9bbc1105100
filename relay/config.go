package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/kafka/config"
	"github.com/seenlog/seenlog/internal/kafka/franzgo"
	"github.com/seenlog/seenlog/internal/logging"
	"github.com/seenlog/seenlog/internal/record"
	engine "github.com/seenlog/seenlog/internal/relay"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/store/vfs"
	"github.com/seenlog/seenlog/oauth"
)

// DefaultTTL is how long an ID is kept unless Config.TTL says otherwise.
const DefaultTTL = 7 * 24 * time.Hour

// Config describes a replica. Brokers, From, To, Group and Topic are required.
type Config struct {
	// Brokers are given as host:port.
	Brokers []string
	// Options go to every franz-go client that is opened, as for TLS and SASL. One that would break the
	// promise, or that a field below stands for, is refused by its name.
	Options []kgo.Opt
	// OAuthToken gives tokens for SASL/OAUTHBEARER.
	OAuthToken oauth.Source

	// From are the topics to copy. They share one window of IDs.
	From []string
	// To is the topic to write. A missing one is created like the source.
	To string
	// Group is the consumer group of the relay's replicas.
	Group string
	// Topic holds the IDs. It is created if it is missing, as are Topic-journal and Topic-verdicts.
	Topic string
	// Since is where a source that the relay has not yet read starts, by the records' timestamps, unless the group
	// has offsets in it. Of several times, the earliest counts. By default it starts at its first record.
	Since time.Time

	// ID says where a record has its ID. The zero rule reads the header event_id.
	ID eventid.Rule
	// RequireID stops the relay with ErrNoID at a record without an ID. By default it is copied.
	RequireID bool
	// DeadLetter is the topic that takes such a record instead. It needs RequireID.
	DeadLetter string
	// Duplicates is a topic that takes each dropped record, with its position in the source.
	Duplicates string
	// Observe copies duplicates too, and only counts them.
	Observe bool
	// Transform may change or drop each record that is about to be copied. The result stays in the record's
	// partition, and the ID of a dropped record is remembered. Calls come one at a time, in each partition's
	// order. One is repeated if its result was not committed. An error stops the relay before that record.
	Transform func(ctx context.Context, record *Record) (keep bool, err error)

	// TTL is the least time for which an ID is kept, DefaultTTL by default. Time in which the relay is stopped
	// or behind does not count. A replica with a longer one raises it for all. One with a shorter one warns
	// and keeps the relay's, unless it sets both TTL and AllowRepeats.
	TTL time.Duration
	// StateDir is this replica's own directory, a cache of Topic. By default it is one in the user's cache directory.
	StateDir string
	// Standbys is how many other replicas keep each shard warm: 1 by default, and none if it is negative.
	Standbys int
	// Shards is the partition count with which Topic is created, 8 by default. So many replicas can share the IDs.
	Shards int
	// ReplicationFactor is for the topics that the relay creates, the target included. By default it is 3, or the brokers' own where they refuse that.
	ReplicationFactor int
	// TopicConfig has settings for creating Topic, over the relay's own.
	TopicConfig map[string]string

	// TakeOver lets this replica change the group or the target of a relay that has stopped, or leave out a source.
	TakeOver bool
	// AllowRepeats goes on where IDs were lost or the ID rule has changed, and shortens the TTL, so that copies of earlier events may pass.
	AllowRepeats bool
	// NeverRecreated promises that no topic is deleted and created again, which Kafka before 2.8 cannot show.
	NeverRecreated bool

	// CommitInterval trades delay for throughput, 100 ms by default. A record that follows a pause is committed at once.
	CommitInterval time.Duration
	// InstanceID is the replica's name in its group, and ends its transactional ID. By default the state directory gives one.
	InstanceID string
	// SessionTimeout is how soon a dead replica is replaced, 10 s by default.
	SessionTimeout time.Duration
	// HeartbeatInterval is how soon a replica hears of a change in its group, 500 ms by default.
	HeartbeatInterval time.Duration
	// TransactionTimeout bounds a transaction, 30 s by default.
	TransactionTimeout time.Duration
	// RefreshInterval is how soon a change of the topics is followed, 10 s by default.
	RefreshInterval time.Duration
	// Timeout bounds a question to the brokers, 30 s by default.
	Timeout time.Duration
	// Compression is the codec of what the relay writes: lz4 by default, or none, gzip, snappy or zstd.
	Compression string
	// MaxRequestBytes bounds a request, for services that take less than Kafka does.
	MaxRequestBytes int

	// Slog gets the relay's logs. Without it or Logger, warnings and errors go to slog.Default.
	Slog *slog.Logger
	// Logger gets them if Slog is not set.
	Logger zerolog.Logger
	// OnRestore hears of a restore or a migration that takes a while: every few seconds, and at a restore's end.
	OnRestore func(Progress)

	// fs stands in for the disk in tests.
	fs vfs.FS
}

// Progress says how far a restore is.
type Progress struct {
	Read, Total int64 // offsets of Config.Topic
	IDs         int64
}

// ErrInvalidConfig is wrapped by the error that lists what is wrong with a Config.
var ErrInvalidConfig = errors.New("invalid relay configuration")

// fieldsForOptions names what to set in place of each of franz-go's options that the relay sets itself.
var fieldsForOptions = map[string]string{
	"InstanceID": "InstanceID", "SessionTimeout": "SessionTimeout", "HeartbeatInterval": "HeartbeatInterval",
	"TransactionTimeout": "TransactionTimeout", "MetadataMaxAge": "RefreshInterval", "ProducerBatchCompression": "Compression",
	"BrokerMaxWriteBytes": "MaxRequestBytes", "SeedBrokers": "Brokers", "ConsumeRegex": "From", "GroupProtocol": "Group", "BlockRebalanceOnPoll": "Group",
}

// Check reports all that is wrong with the configuration, without asking the brokers.
func (c Config) Check() error {
	c = c.withDefaults()
	faults := slices.Concat(c.checkTopics(), c.checkNumbers())
	faults = append(faults, franzgo.New(c.Options...).Check(kafka.Config{Brokers: c.Brokers, Token: c.OAuthToken}))
	for _, name := range franzgo.Changed(c.Options, slices.Sorted(maps.Keys(fieldsForOptions))) {
		faults = append(faults, fmt.Errorf("the franz-go option kgo.%s is refused: the relay sets it; use Config.%s", name, fieldsForOptions[name]))
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.TTL = cmp.Or(c.TTL, DefaultTTL)
	c.Standbys = cmp.Or(c.Standbys, 1)
	c.CommitInterval = cmp.Or(c.CommitInterval, 100*time.Millisecond)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 10*time.Second)
	c.HeartbeatInterval = cmp.Or(c.HeartbeatInterval, min(500*time.Millisecond, c.SessionTimeout/3))
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, 30*time.Second)
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 10*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.Compression = cmp.Or(c.Compression, "lz4")
	return c
}

func (c Config) checkTopics() (faults []error) {
	refuse := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	if len(c.From) == 0 || slices.Contains(c.From, "") || c.To == "" || c.Topic == "" || strings.TrimSpace(c.Group) == "" {
		refuse("From, To, Group and Topic are required, and must not be empty")
	}
	names := append(slices.Clone(c.From), c.To, c.Topic, c.DeadLetter, c.Duplicates)
	if c.Topic != "" {
		names = append(names, c.Topic+record.JournalSuffix, c.Topic+record.VerdictsSuffix, c.Topic+engine.LeftoversSuffix)
	}
	slices.Sort(names)
	for i, name := range names {
		if name != "" && i > 0 && name == names[i-1] {
			refuse("topic %q has two uses; the sources, the target, the topics for dead letters and duplicates, and the relay's own must all differ", name)
		}
	}
	if c.DeadLetter != "" && !c.RequireID {
		refuse("DeadLetter takes the records that RequireID refuses; set both")
	}
	if c.Observe && c.Duplicates != "" {
		refuse("Observe drops nothing, so there is nothing for Duplicates; set one")
	}
	if _, err := engine.CheckClaims(c.TopicConfig, c.TTL); errors.Is(err, ErrStateTopic) {
		refuse("TopicConfig must not have the topic compacted")
	} else if err != nil {
		refuse("TopicConfig does not suit the topic: %w", err)
	}
	return faults
}

func (c Config) checkNumbers() (faults []error) {
	const leastTimeout, leastRequest, mostRequest, mostShards = 100 * time.Millisecond, 64 << 10, 100 << 20, 1024
	refuse := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	if c.TTL < time.Second {
		refuse("TTL must be at least 1s, not %v", c.TTL)
	}
	if c.Shards < 0 || c.Shards > mostShards {
		refuse("Shards must be from 1 to %d, not %d", mostShards, c.Shards)
	}
	if c.ReplicationFactor < 0 || c.ReplicationFactor > math.MaxInt16 {
		refuse("ReplicationFactor must be from 1 to %d, not %d", math.MaxInt16, c.ReplicationFactor)
	}
	if c.CommitInterval < 0 || c.CommitInterval > c.TransactionTimeout/2 {
		refuse("CommitInterval must be from 0 to %v, half of TransactionTimeout, not %v", c.TransactionTimeout/2, c.CommitInterval)
	}
	if min(c.SessionTimeout, c.TransactionTimeout, c.RefreshInterval) < leastTimeout || c.RefreshInterval > time.Hour || c.Timeout < 0 {
		refuse("SessionTimeout, TransactionTimeout and RefreshInterval must be at least %v, RefreshInterval at most 1h, and Timeout above 0", leastTimeout)
	}
	if c.HeartbeatInterval < 0 || c.HeartbeatInterval >= c.SessionTimeout {
		refuse("HeartbeatInterval must be above 0 and below SessionTimeout, not %v", c.HeartbeatInterval)
	}
	if _, known := config.Codecs[c.Compression]; !known {
		refuse("Compression must be one of %s, not %q", strings.Join(slices.Sorted(maps.Keys(config.Codecs)), ", "), c.Compression)
	}
	if c.MaxRequestBytes != 0 && (c.MaxRequestBytes < leastRequest || c.MaxRequestBytes > mostRequest) {
		refuse("MaxRequestBytes must be from %d to %d, not %d", leastRequest, mostRequest, c.MaxRequestBytes)
	}
	return faults
}

// forEngine takes a configuration that has passed Check.
func (c Config) forEngine() engine.Config {
	shortensTTL := c.AllowRepeats && c.TTL != 0 // the consent may be for something else, and the TTL merely left out
	c = c.withDefaults()
	logger := logging.Choose(c.Slog, c.Logger)
	return engine.Config{
		Clients: franzgo.NewClients(kafka.Config{Brokers: c.Brokers, Token: c.OAuthToken, Logger: logger}, c.Options...),
		From:    slices.Clone(c.From), To: c.To, Group: c.Group, Topic: c.Topic, Since: c.Since, NeverRecreated: c.NeverRecreated,
		Consent: rules.Consent{TakeOver: c.TakeOver, AllowRepeats: c.AllowRepeats},
		ID:      c.ID, RequireID: c.RequireID, DeadLetter: c.DeadLetter, Duplicates: c.Duplicates, Observe: c.Observe, Transform: adapt(c.Transform),
		StateDir: c.StateDir, FS: c.fs, TTL: c.TTL, ShortensTTL: shortensTTL, Shards: int32(c.Shards), Standbys: max(c.Standbys, 0),
		Replicas: int16(c.ReplicationFactor), TopicConfig: maps.Clone(c.TopicConfig),
		InstanceID: c.InstanceID, CommitInterval: c.CommitInterval, RefreshInterval: c.RefreshInterval,
		SessionTimeout: c.SessionTimeout, Heartbeat: c.HeartbeatInterval, TransactionTimeout: c.TransactionTimeout, Timeout: c.Timeout,
		Compression: config.Codecs[c.Compression], MaxRequestBytes: c.MaxRequestBytes, Logger: logger,
		OnRestore: func(p engine.Progress) {
			if c.OnRestore != nil {
				c.OnRestore(Progress(p))
			}
		},
	}
}
