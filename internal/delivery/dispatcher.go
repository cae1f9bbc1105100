package delivery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/identify"
	"github.com/seenlog/seenlog/internal/kafka"
)

var (
	// ErrFatal in a target's error stops the consumer.
	ErrFatal = errors.New("the target cannot go on")
	// ErrPermanent in a target's error skips the record's remaining tries.
	ErrPermanent = errors.New("no further try can succeed")
)

// Handler decodes a record and calls the target. It must neither change the record nor hand it on.
type Handler func(ctx context.Context, m *kafka.Record) error

// Config is what a [Dispatcher] goes by. It is checked by its maker, and does not change.
type Config struct {
	// Admission is handed to the target with each record.
	Admission *Admission

	Group    string
	Handlers map[string]Handler // by topic
	// Fail stops the consumer with an error. It does not wait.
	Fail func(error)

	// Repository is nil if the consumer itself drops nothing.
	Repository Repository
	// FitID makes an ID one that the repository takes, and ErrConflict is its error for another payload.
	FitID       func(string) string
	ErrConflict error
	Observe     bool
	OnDuplicate func(*Handle)
	// TargetDeduplicates says that the target is a [StoringTarget].
	TargetDeduplicates bool

	IDRule eventid.Rule
	// IDFunc, if set, replaces the rule. It and PayloadFunc are given copies.
	IDFunc          func(*kafka.Record) string
	RequireID       bool
	ChecksConflicts bool
	PayloadFunc     func(*kafka.Record) []byte

	// Concurrency is 0 for one call at a time in each partition.
	Concurrency int
	// ManualAcks keeps a record unfinished until its [Record.Answer].
	ManualAcks bool

	FirstBackoff, LongestBackoff time.Duration
	// DeadLetter is nil if a record is tried until it succeeds.
	DeadLetter *DeadLetterPolicy

	deduplicates bool
}

// Counts run from a consumer's start. Its Stats say what each means.
type Counts struct {
	Received, Handled, Duplicates, Conflicts, WithoutID, Failures, DeadLettered, Expired atomic.Int64
}

// Dispatcher is what a consumer's partitions share. It outlasts their assignments, so that a call that was
// abandoned still counts against the concurrency and holds its key.
type Dispatcher struct {
	Counts Counts

	config      *Config
	pool        *pool        // nil without concurrency
	pendingAcks *pendingAcks // nil unless batches wait for acks
	delivering  goroutineSet

	mu     sync.Mutex
	topics map[string]*identify.Topic
}

// New returns a dispatcher without partitions. It starts no goroutine.
func New(config Config) *Dispatcher {
	config.deduplicates = config.Repository != nil
	if !config.deduplicates {
		config.Repository = noRepository{}
	}
	d := &Dispatcher{config: &config, topics: map[string]*identify.Topic{}}
	switch {
	case config.Concurrency > 0:
		d.pool = newPool(d.config)
	case config.ManualAcks && config.deduplicates:
		d.pendingAcks = &pendingAcks{byID: map[string]pendingAck{}}
	}
	return d
}

// InTarget reports whether the calling goroutine is inside the target, or the function that is told of duplicates.
func (d *Dispatcher) InTarget() bool { return d.delivering.hasCaller() }

// topicIDs returns what is known of the IDs of a topic's records.
func (d *Dispatcher) topicIDs(topic string) *identify.Topic {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.topics[topic] == nil {
		d.topics[topic] = identify.NewTopic(d.config.identifyOptions())
	}
	return d.topics[topic]
}

// overhead is roughly what is held for a record, besides its bytes.
func (c *Config) overhead() int {
	switch {
	case c.Concurrency == 0:
		return 512
	case c.ManualAcks: // a goroutine keeps its lease
		return 8 << 10
	}
	return 1 << 10
}

// Signal wakes one goroutine, and is never waited for by the sender.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise wakes the goroutine that waits for the signal, or else the next that does.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
