package relay

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/store/vfs"
)

const defaultShards = 8

// Config describes a replica. The public package says what each field means, fills in defaults and checks them.
type Config struct {
	Clients          Clients
	From             []string
	To, Group, Topic string
	Since            time.Time
	NeverRecreated   bool
	rules.Consent
	// KeepSettings refuses to change the settings of a relay that has some, since its replicas may be running.
	KeepSettings bool

	ID                     eventid.Rule
	RequireID              bool
	DeadLetter, Duplicates string
	Observe                bool
	Transform              func(context.Context, *kgo.Record) (keep bool, err error)

	StateDir    string
	FS          vfs.FS        // nil for the disk
	TTL         time.Duration // what this replica asks for; the journal has the one that counts
	ShortensTTL bool          // lets TTL replace a longer one
	Shards      int32         // 0 for defaultShards, or as many as there are
	Standbys    int
	Replicas    int16 // 0 for three, or else the brokers' choice
	TopicConfig map[string]string

	InstanceID                      string // "" for the state directory's
	CommitInterval, RefreshInterval time.Duration
	SessionTimeout, Heartbeat       time.Duration
	TransactionTimeout, Timeout     time.Duration
	Compression                     kgo.CompressionCodec
	MaxRequestBytes                 int // 0 for no bound

	Logger    zerolog.Logger
	OnRestore func(Progress)
}

// Clients opens franz-go clients, and explains their faults.
type Clients interface {
	Open(more ...kgo.Opt) (*kgo.Client, error)
	Guard(ctx context.Context, request func(context.Context) error) error
	Explain(err error) error
}

// Progress says how far a restore is.
type Progress struct {
	Read, Total int64 // offsets of the claims topic
	IDs         int64
}
