//go:build integration

package chaos

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/integration/chaos/history"
	"github.com/seenlog/seenlog/repository"
)

const (
	// replicaVariable holds a replicaSpec, and makes the test binary that replica.
	replicaVariable = "SEENLOG_CHAOS_REPLICA"

	leaseTerm = 2 * time.Second
	// capacity is more than a run has IDs, so that nothing is evicted.
	capacity = 1 << 20
	// probeEvery is the resolution of the pauses. Recovery is probed on demand.
	probeEvery = 400 * time.Millisecond
)

type topics struct{ Set, Leases, Events string }

func (t topics) all() []string { return []string{t.Set, t.Leases, t.Events} }

// replicaSpec is what a replica is told.
type replicaSpec struct {
	Brokers []string
	Topics  topics
	Clock   clock
	Seed    uint64
	Process uint16
	Packed  bool
	Timeout time.Duration
	// FirstJob is where the replica's predecessor stopped acknowledging jobs.
	FirstJob uint32
	// CacheOnly swaps the repository for one that is known to be wrong.
	CacheOnly bool
}

func clientID(process uint16) string { return fmt.Sprintf("process-%d", process) }

func TestMain(m *testing.M) {
	spec, isReplica := os.LookupEnv(replicaVariable)
	if !isReplica {
		m.Run()
		return
	}
	if err := runReplica(spec); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// replica is a child process. It journals to its standard output, probes at each
// line of its standard input, and stops when that ends, as it does if the test dies.
type replica struct {
	replicaSpec
	journal *journal
	log     zerolog.Logger
	workers sync.WaitGroup
	// probeNow has a channel for each repository.
	probeNow [2]chan struct{}
}

func runReplica(spec string) error {
	r := &replica{probeNow: [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}}
	if err := json.Unmarshal([]byte(spec), &r.replicaSpec); err != nil {
		return err
	}
	r.journal = &journal{clock: r.Clock, file: os.Stdout, process: r.Process}
	r.log = zerolog.New(os.Stderr).Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Float64("at", r.Clock.now().Seconds())
	}))

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
			for _, now := range r.probeNow {
				select {
				case now <- struct{}{}:
				default:
				}
			}
		}
	}()
	if r.CacheOnly {
		return r.runCacheOnly(ctx)
	}
	return r.run(ctx)
}

func (r *replica) run(ctx context.Context) error {
	set, err := r.openSet(ctx)
	if err != nil {
		return err
	}
	leases, err := r.open(ctx, repository.Config{Topic: r.Topics.Leases, Logger: r.log})
	if err != nil {
		return err
	}
	r.workers.Go(func() { r.probe(ctx, set, history.SetSynced, r.probeNow[0]) })
	r.workers.Go(func() { r.probe(ctx, leases, history.LeasesSynced, r.probeNow[1]) })
	r.startSetCallers(ctx, set)
	r.startJobs(ctx, leases.Do)
	err = r.consume(ctx, leases)
	if ctx.Err() == nil {
		return errors.Join(errors.New("the consumer ended by itself"), err)
	}
	r.workers.Wait()
	if evictions := set.Stats().Evictions + leases.Stats().Evictions; evictions > 0 {
		err = errors.Join(err, fmt.Errorf("%d IDs were evicted, which voids the checks", evictions))
	}
	return errors.Join(err, set.Close(), leases.Close())
}

// openSet opens the repository for Add, Remove and Contains, and journals the two
// events that can change what it owes for a failed Add.
func (r *replica) openSet(ctx context.Context) (*repository.Repository, error) {
	var opened atomic.Bool
	defer opened.Store(true)
	return r.open(ctx, repository.Config{
		Topic: r.Topics.Set, Strict: true,
		Logger: r.log.Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
			switch {
			case !opened.Load():
			case strings.Contains(message, "gap in its offsets"):
				r.journal.note(history.Gap)
			case strings.Contains(message, "rebuilding the cache"):
				r.journal.note(history.Rebuild)
			}
		})),
	})
}

// open tries again after a timeout, as whatever restarts a service would.
func (r *replica) open(ctx context.Context, cfg repository.Config) (*repository.Repository, error) {
	cfg.Brokers, cfg.Kafka = r.Brokers, kafka.ConfigMap{"client.id": clientID(r.Process)}
	cfg.Capacity, cfg.LeaseTerm, cfg.Packed, cfg.Timeout = capacity, leaseTerm, r.Packed, r.Timeout
	return backoff.Retry(ctx, func() (*repository.Repository, error) {
		opened, err := repository.Open(ctx, cfg)
		r.log.Err(err).Str("topic", cfg.Topic).Msg("open")
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			err = backoff.Permanent(err)
		}
		return opened, err
	}, backoff.WithMaxTries(5))
}

// probe journals each time that a write to every partition is read back.
func (r *replica) probe(ctx context.Context, repo *repository.Repository, kind history.Kind, now <-chan struct{}) {
	for ctx.Err() == nil {
		e := r.journal.begin()
		pause := probeEvery / 20
		if repo.Sync(ctx) == nil {
			e.record(kind, 0, history.True)
			pause = probeEvery
		}
		select {
		case <-time.After(pause):
		case <-now:
		case <-ctx.Done():
		}
	}
}

// awaitBeat waits for the next multiple of a period. All replicas share the beat,
// so their calls collide.
func (r *replica) awaitBeat(ctx context.Context, period time.Duration) bool {
	return sleep(ctx, period-r.Clock.now()%period)
}

func (r *replica) random(stream uint32) *rand.Rand {
	return rand.New(rand.NewPCG(r.Seed, uint64(r.Process)<<32|uint64(stream)))
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
