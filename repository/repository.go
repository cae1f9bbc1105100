package repository

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
	"github.com/seenlog/seenlog/internal/window"
)

// closeGrace is how long Close lets calls finish and store their results.
const closeGrace = 5 * time.Second

// Idempotent remembers which IDs were seen.
type Idempotent interface {
	// Add marks an ID as seen, and returns true if this call was the first to.
	Add(ctx context.Context, id string) (bool, error)
	// Contains reports from memory whether an ID was seen.
	Contains(ctx context.Context, id string) (bool, error)
	// Remove forgets an ID, and returns true if it was there.
	Remove(ctx context.Context, id string) (bool, error)
	// Clear forgets every ID.
	Clear(ctx context.Context) error
}

var _ Idempotent = (*Repository)(nil)

// Repository is one replica. It is safe for concurrent use.
type Repository struct {
	// One mutex guards the core and the fields below it. Calls hold it except
	// while they wait (see monitor.go), and it is never held across I/O or a
	// user's function. A goroutine that owned the core would cost every cache hit
	// two channel operations.
	//
	// Three goroutines serve a connection (see session.go): one applies records,
	// one publishes them, and one probes. A fourth replaces them when it breaks.

	cfg     Config
	hasher  window.Hasher
	connect connector
	born    time.Time
	// skew is what to add to this machine's clock to get the log's, in milliseconds.
	skew    atomic.Int64
	skipLog zerolog.Logger

	flushDue chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}
	close    func() error
	// adding counts the calls that may hold wins. It rises only while ready is set.
	adding sync.WaitGroup

	mu   sync.Mutex
	core *protocol.Replica
	log  stateLog
	// ready says that the cache is replayed and writes can go out.
	ready bool
	// trustUntil is the time up to which the cache may answer without a Sync.
	trustUntil time.Duration
	state      State
	// fault is why the state is not live.
	fault error
	// rebuiltFor is what a call that outlived its epoch is told.
	rebuiltFor error
	// leaseFault is why Do is refused.
	leaseFault error
	// work is the parent of running work. It ends with the connection.
	work       context.Context
	cancelWork context.CancelCauseFunc

	// changed is closed when a wait on the fields above may be over. It is nil
	// while nobody waits.
	changed chan struct{}
	// full says that someone may be waiting for room in the outbox.
	full          bool
	callers       int
	closing       bool
	closeErr      error
	warnedHorizon bool
}

// Open connects to the state topic, creating it if it is missing, and returns
// once the cache is replayed and a write has gone through. The context bounds
// only the opening.
func Open(ctx context.Context, cfg Config) (*Repository, error) {
	cfg = cfg.settled()
	if err := errors.Join(cfg.check(), cfg.topic().Check()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	return open(ctx, cfg, func(ctx context.Context, topic broadcast.Config) (stateLog, error) {
		return broadcast.Connect(ctx, topic)
	})
}

func open(ctx context.Context, cfg Config, connect connector) (*Repository, error) {
	r := &Repository{
		cfg: cfg, hasher: window.NewHasher(), connect: connect, born: time.Now(),
		skipLog:  cfg.Logger.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}),
		flushDue: make(chan struct{}, 1), stopped: make(chan struct{}),
		state: StateReplaying, rebuiltFor: errRebuilt,
	}
	r.close = sync.OnceValue(r.shutDown)
	r.core = protocol.New(protocol.Config{
		Capacity: cfg.Capacity, TTL: cfg.TTL, LeaseTerm: cfg.LeaseTerm, Packed: cfg.Packed, Hasher: r.hasher, Writer: max(1, rand.Uint64()),
	})
	var life context.Context
	life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	first, err := r.firstSession(ctx, life)
	if err != nil {
		r.stop()
		return nil, fmt.Errorf("open state topic %q: %w", cfg.Topic, err)
	}
	go r.supervise(life, first)
	return r, nil
}

// Close refuses new calls, cancels running work, gives calls up to five seconds
// to finish, and disconnects. Later calls of Close return the same result.
func (r *Repository) Close() error {
	return r.close()
}

func (r *Repository) shutDown() error {
	r.mu.Lock()
	r.closing, r.trustUntil = true, 0
	r.cancelWork(ErrClosed)
	r.announce()
	// Releases that nobody waits for are pending too, and spare rivals a term.
	_ = r.waitFor(context.Background(), closeGrace, func() bool { return r.callers == 0 && r.core.Pending == 0 })
	r.unlock()

	r.stop()
	<-r.stopped
	return r.closeErr
}

// now reads the clocks. The wall clock costs as much again, so it is read only for a TTL.
func (r *Repository) now() protocol.Instant {
	if r.cfg.TTL == 0 {
		return protocol.Instant{Mono: time.Since(r.born)}
	}
	now := time.Now()
	return protocol.Instant{Mono: now.Sub(r.born), Wall: window.Stamp(now.UnixMilli() + r.skew.Load())}
}
