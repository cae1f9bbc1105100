package repository

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/logging"
	"github.com/seenlog/seenlog/internal/machine"
	"github.com/seenlog/seenlog/internal/store/vfs"
	"github.com/seenlog/seenlog/oauth"
)

const (
	maxCapacity      = 1_000_000_000
	minTTL           = time.Millisecond
	defaultLeaseTerm = 10 * time.Second
	minLeaseTerm     = 100 * time.Millisecond

	defaultResultSize = 256 << 10
	// maxResultSize leaves room for the longest ID within Kafka's default limit on a record.
	maxResultSize          = 960 << 10
	defaultResultCacheSize = 64 << 20
)

// Config configures a repository. Zero values are defaults.
type Config struct {
	// Brokers are the bootstrap addresses, as host:port.
	Brokers []string
	// Topic is the state topic. A missing one is created.
	Topic string
	// Dir is a directory on a local disk, for this replica alone. With it, an ID is remembered for its
	// whole TTL, or else the topic's retention, however many there are, and a restart reads only what
	// is new. It takes about 27 bytes an ID, besides digests and results. Losing it costs a replay.
	Dir string
	// Capacity is how many IDs are held in memory. Without Dir, no more are remembered. They take
	// 38 bytes each, and 24 more once IDs have results or digests.
	// By default the cache starts at 1,000 and grows to a million, or to what the memory
	// holds. A capacity that the memory cannot hold is refused.
	Capacity int
	// TTL forgets an ID this long after its last add record, by the log's clock. Without it, an ID
	// lasts as long as the topic keeps it, which is 7 days in a topic that Open creates. A longer
	// TTL lengthens that, and Open refuses an existing topic whose retention is shorter.
	TTL time.Duration
	// LeaseTerm is how long a dead holder can delay an ID in Do: 10 s by default,
	// and from 100 ms to 30 s. Work may take longer, as leases are renewed.
	LeaseTerm time.Duration
	// Strict makes every answer from memory wait for a Sync, so that it reflects
	// all removes that had returned. It costs a round trip for each duplicate.
	Strict bool
	// Packed writes many IDs in each record, which is several times faster under
	// load. Camel cannot read such records. Every seenlog replica can.
	Packed bool
	// MaxResultSize bounds a result of DoResult, in bytes: 256 KiB by default, and at most 960 KiB.
	MaxResultSize int
	// ResultCacheSize bounds the results that are held in memory, in bytes: 64 MiB by
	// default, taken as it fills. Others are read from Dir or the topic when they are needed.
	ResultCacheSize int
	// Driver is the Kafka client: by default librdkafka with cgo, and franz-go
	// without. Package franz gives the latter, with its options, in any build.
	Driver broadcast.Driver
	// Kafka holds librdkafka settings, such as those for TLS and SASL. Those that
	// would break a promise, such as acks=0, are refused.
	// With cgo its type is kafka.ConfigMap. On franz-go the common ones are translated,
	// as docs/reference/configuration.md lists them, and any other is refused.
	Kafka broadcast.KafkaSettings
	// OAuthToken supplies the tokens for SASL/OAUTHBEARER, which the settings must choose.
	OAuthToken oauth.Source
	// Logger gets warnings and the client's logs. Without it or Slog, warnings and
	// errors go to slog.Default. zerolog.Nop silences them.
	Logger zerolog.Logger
	// Slog, if set, gets those lines in place of Logger.
	Slog *slog.Logger

	// Timeout bounds each wait for Kafka that makes no progress, whatever the context
	// allows: 30 s by default, which outlasts a leader election.
	Timeout time.Duration
	// ReadOnly never creates the topic and never writes to it.
	ReadOnly bool
	// Unannounced is for a short-lived tool. Other replicas announce their Capacity, TTL and
	// LeaseTerm in the topic, where the CLI goes by them and those that differ are reported.
	Unannounced bool
	// OnProgress is called as the topic is replayed, in Open and in a rebuild. It
	// must be quick.
	OnProgress func(Progress)

	// Partitions is the partition count of a topic that Open creates: 1 by default.
	Partitions int
	// ReplicationFactor is that of a topic that Open creates: by default 3, or the broker's where that is refused.
	ReplicationFactor int
	// TopicConfig overrides the settings of a topic that Open creates. An empty
	// value leaves that setting to the broker.
	TopicConfig map[string]string

	// fs stands in for the disk in tests.
	fs vfs.FS
}

// Progress says how far a replay has come, in offsets. A replay that finds too
// few IDs starts over from further back, with a larger Total.
type Progress struct {
	Read, Total int64
}

// settled returns a copy that shares nothing with the caller, with defaults filled in.
func (c Config) settled() Config {
	c.Brokers, c.Kafka, c.TopicConfig = slices.Clone(c.Brokers), maps.Clone(c.Kafka), maps.Clone(c.TopicConfig)
	c.Logger = logging.Choose(c.Slog, c.Logger)
	c.Capacity = cmp.Or(c.Capacity, defaultCapacity(machine.Memory()))
	c.LeaseTerm = cmp.Or(c.LeaseTerm, defaultLeaseTerm)
	c.MaxResultSize = cmp.Or(c.MaxResultSize, defaultResultSize)
	c.ResultCacheSize = cmp.Or(c.ResultCacheSize, defaultResultCacheSize)
	c.Timeout = cmp.Or(c.Timeout, broadcast.DefaultTimeout)
	if c.OnProgress == nil {
		c.OnProgress = func(Progress) {}
	}
	return c
}

// check reports every fault in the settings that do not concern Kafka.
func (c Config) check() error {
	faults := []error{c.checkCapacity(machine.Memory())}
	if c.TTL != 0 && c.TTL < minTTL {
		faults = append(faults, fmt.Errorf("a TTL of %v is neither 0 nor at least 1ms", c.TTL))
	}
	if c.LeaseTerm < minLeaseTerm || c.LeaseTerm > broadcast.MaxTerm {
		faults = append(faults, fmt.Errorf("a lease term of %v is not from %v to %v", c.LeaseTerm, minLeaseTerm, broadcast.MaxTerm))
	}
	if c.MaxResultSize < 1 || c.MaxResultSize > maxResultSize {
		faults = append(faults, fmt.Errorf("a result size of %d is not from 1 to %d bytes", c.MaxResultSize, maxResultSize))
	}
	if c.ResultCacheSize < 1 {
		faults = append(faults, fmt.Errorf("a result cache of %d bytes is negative", c.ResultCacheSize))
	}
	return errors.Join(faults...)
}

func (c Config) topic() broadcast.Config {
	return broadcast.Config{
		Brokers: c.Brokers, Topic: c.Topic, Driver: c.Driver, Kafka: c.Kafka, OAuthToken: c.OAuthToken,
		Logger: c.Logger, Timeout: c.Timeout, ReadOnly: c.ReadOnly,
		Create: &broadcast.Spec{
			Partitions: c.Partitions, ReplicationFactor: c.ReplicationFactor, MinRetention: c.TTL, Config: c.TopicConfig,
		},
	}
}
