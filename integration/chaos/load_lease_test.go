//go:build integration

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/integration/chaos/history"
	"github.com/seenlog/seenlog/repository"
)

const (
	// Every jobBeat, jobWorkers jobs fall due, and every replica calls Do for each.
	jobWorkers = 32
	jobBeat    = time.Second
	// firstEvent keeps the consumer's IDs apart from the jobs'.
	firstEvent = 1 << 30
)

var errWorkFailed = errors.New("the work failed, as it does at random")

func idOf(key uint32) string { return strconv.FormatUint(uint64(key), 10) }

func keyOf(id string) uint32 {
	key, err := strconv.ParseUint(id, 10, 32)
	if err != nil {
		panic(err)
	}
	return uint32(key)
}

func jobsDueBy(at time.Duration) uint32 { return uint32(at/jobBeat) * jobWorkers }

type doFunc = func(ctx context.Context, id string, fn func(context.Context) error) (ran bool, err error)

func (r *replica) startJobs(ctx context.Context, do doFunc) {
	for i := range uint32(jobWorkers) {
		dice := r.random(setCallers + i)
		r.workers.Go(func() {
			for key := r.FirstJob + i; sleep(ctx, time.Duration(key/jobWorkers)*jobBeat-r.Clock.now()); {
				if r.tryJob(ctx, do, key, dice) {
					key += jobWorkers
				} else {
					sleep(ctx, 10*time.Millisecond)
				}
			}
		})
	}
}

// tryJob reports whether the job may be acknowledged.
func (r *replica) tryJob(ctx context.Context, do doFunc, key uint32, dice *rand.Rand) bool {
	e := r.journal.begin()
	ran, err := do(ctx, idOf(key), func(ctx context.Context) error {
		takes := within(dice, 0, 25*time.Millisecond)
		if dice.IntN(300) == 0 { // long enough to need renewals
			takes = within(dice, leaseTerm, 2*leaseTerm)
		}
		return e.work(ctx, key, takes, dice.IntN(20) == 0)
	})
	switch {
	case err == nil && ran:
		e.record(history.Answer, key, history.Stored)
	case err == nil:
		e.record(history.Answer, key, history.Duplicate)
	case ran && errors.Is(err, repository.ErrUnknownOutcome):
		e.record(history.Answer, key, history.Unstored)
	}
	return err == nil
}

// work stands for the user's. It stops when its context ends.
func (e entry) work(ctx context.Context, key uint32, takes time.Duration, fails bool) error {
	e.record(history.Work, key, history.Pending)
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		fails = true
	}
	lost := ctx.Err() != nil && errors.Is(context.Cause(ctx), repository.ErrLeaseLost)
	succeeded, failed := history.True, history.False
	if lost {
		succeeded, failed = history.TrueLate, history.FalseLate
	}
	if fails {
		e.record(history.Work, key, failed)
		return errWorkFailed
	}
	e.record(history.Work, key, succeeded)
	return nil
}

// consume runs a member of the group until ctx ends.
func (r *replica) consume(ctx context.Context, leases *repository.Repository) error {
	var mu sync.Mutex
	dice := r.random(setCallers + jobWorkers)
	target := func(ctx context.Context, _ string, _ any, _ map[string]string) error {
		mu.Lock()
		takes, fails := within(dice, 0, 2*time.Millisecond), dice.IntN(200) == 0
		mu.Unlock()
		return ctx.Value(entryKey{}).(entry).work(ctx, keyOf(consumer.RecordFrom(ctx).ID()), takes, fails)
	}
	member, err := consumer.NewConsumer().
		WithBaseConfig(kafka.ConfigMap{
			"bootstrap.servers": strings.Join(r.Brokers, ","), "client.id": clientID(r.Process),
			// Short enough that faults cause rebalances, and that new partitions are found.
			"session.timeout.ms": 3000, "heartbeat.interval.ms": 500, "topic.metadata.refresh.interval.ms": 5000,
		}).
		WithGroupID(r.Topics.Events).
		WithSubscription(consumer.Subscription{Topic: r.Topics.Events}).
		WithRepository(journaled{leases, r.journal}).
		WithTarget(consumer.SubscriberFunc(target)).
		WithRetryBackoff(5*time.Millisecond, time.Second).
		WithLogger(r.log).
		Build()
	if err != nil {
		return err
	}
	if err := member.Start(ctx); err != nil {
		return err
	}
	return member.Wait()
}

// journaled records what the repository tells the consumer.
type journaled struct {
	*repository.Repository
	journal *journal
}

type entryKey struct{}

func (j journaled) DoBatch(ctx context.Context, ids []string,
	work func(ctx context.Context, held []int, done func(int)) error,
) ([]repository.Outcome, error) {
	e := j.journal.begin()
	outcomes, err := j.Repository.DoBatch(context.WithValue(ctx, entryKey{}, e), ids, work)
	for i, outcome := range outcomes {
		switch outcome {
		case repository.Done:
			e.record(history.Answer, keyOf(ids[i]), history.Stored)
		case repository.Duplicate:
			e.record(history.Answer, keyOf(ids[i]), history.Duplicate)
		case repository.Unstored:
			e.record(history.Answer, keyOf(ids[i]), history.Unstored)
		}
	}
	return outcomes, err
}
