package relay

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/seenlog/seenlog/internal/identify"
	engine "github.com/seenlog/seenlog/internal/relay"
)

var (
	// ErrNoID is wrapped by the error that stops a relay at a record without an ID in spite of
	// Config.RequireID, or when no record has the ID that was named.
	ErrNoID = identify.ErrNoID
	// ErrKeyReused is wrapped by the error that stops a relay at a key's update, if the key alone is the ID.
	ErrKeyReused = identify.ErrKeyReused
	// ErrStateTopic is wrapped by Open's error if Config.Topic holds a repository's IDs.
	ErrStateTopic = engine.ErrStateTopic
)

// Relay is one replica. It is safe for concurrent use.
type Relay struct {
	engine *engine.Relay

	running sync.Mutex // held through Run
	used    atomic.Bool
	ended   atomic.Bool
	closing context.Context
	close   func() error
}

// Open checks the configuration and the topics, creates those that are missing, and takes the state
// directory. It migrates the changelog of an earlier release, which may take a while. The caller closes the relay.
func Open(ctx context.Context, cfg Config) (*Relay, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	opened, err := engine.Open(ctx, cfg.forEngine())
	if err != nil {
		return nil, err
	}
	closing, stop := context.WithCancel(context.Background())
	r := &Relay{engine: opened, closing: closing}
	r.close = sync.OnceValue(func() error {
		stop()
		r.running.Lock()
		defer r.running.Unlock()
		r.ended.Store(true)
		return opened.Close()
	})
	return r, nil
}

// Prepare does what Open does and copies nothing, so that IDs can be imported before the first start.
// If the relay exists already, it fails if cfg has other settings. Only Since may be set or made earlier, until its source has been read.
func Prepare(ctx context.Context, cfg Config) error {
	if err := cfg.Check(); err != nil {
		return err
	}
	keeping := cfg.forEngine()
	keeping.KeepSettings = true
	opened, err := engine.Open(ctx, keeping)
	if err != nil {
		return err
	}
	return opened.Close()
}

// Run copies until ctx ends or Close is called. It then commits what is in flight, hands its work to the
// other replicas, and returns nil. It waits out any fault that may pass, and logs it. An error names its
// cause and the fix; nothing was skipped. Run may be called once.
func (r *Relay) Run(ctx context.Context) error {
	if r.used.Swap(true) {
		return errors.New("the relay has been run already; open a new one")
	}
	r.running.Lock()
	defer r.running.Unlock()
	if r.ended.Load() {
		return errors.New("the relay is closed")
	}
	defer r.ended.Store(true)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.closing, stop)()
	return r.engine.Run(ctx)
}

// Close ends Run and waits for it, and releases the state directory.
func (r *Relay) Close() error { return r.close() }
