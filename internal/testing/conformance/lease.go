package conformance

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/repository"
)

func leaseChecks() []check {
	return []check{
		{"work runs until it succeeds once", workRunsUntilItSucceeds},
		{"one of 32 concurrent callers works", oneConcurrentCallerWorks},
		{"work may outlast the term", workOutlastsTheTerm},
		{"a batch settles each ID on its own", batchSettlesEachID},
		{"a batch keeps its order and holds nothing while it waits", batchWaitsInOrder},
		{"close cancels work", closeCancelsWork},
	}
}

// longLease would make a test time out if a release went missing.
const longLease = 30 * time.Second

func succeed(context.Context) error { return nil }

func (e *env) wantDo(r *repository.Repository, id string, wantRan bool) {
	e.Helper()
	ctx, cancel := context.WithTimeout(e.Context(), longLease/2)
	defer cancel()
	if ran, err := r.Do(ctx, id, succeed); ran != wantRan || err != nil {
		e.Errorf("Do(%s) = %v, %v; want %v", id, ran, err, wantRan)
	}
}

// peer returns another replica, or the same one in memory, where there is no other.
func (e *env) peer(r *repository.Repository, cfg repository.Config) *repository.Repository {
	if e.brokers == nil {
		return r
	}
	return e.open(cfg)
}

// hold starts work on an ID and returns once it runs. The work ends with the error that end is given.
func (e *env) hold(r *repository.Repository, id string) (end func(error) error) {
	started, result, returned := make(chan struct{}), make(chan error), make(chan error, 1)
	go func() {
		_, err := r.Do(e.Context(), id, func(ctx context.Context) error {
			close(started)
			select {
			case err := <-result:
				return errors.Join(err, context.Cause(ctx))
			case <-e.Context().Done():
				return e.Context().Err()
			}
		})
		returned <- err
	}()
	select {
	case <-started:
	case err := <-returned:
		e.Fatalf("the work on %s did not start: %v", id, err)
	}
	return func(err error) error {
		result <- err
		return <-returned
	}
}

func workRunsUntilItSucceeds(e *env) {
	r, ctx := e.open(repository.Config{LeaseTerm: longLease}), e.Context()
	declined := errors.New("declined")
	if ran, err := r.Do(ctx, "a", func(context.Context) error { return declined }); !ran || !errors.Is(err, declined) {
		e.Errorf("failing work gave %v, %v", ran, err)
	}
	if ran, err := r.Do(ctx, "a", func(context.Context) error { panic("broken") }); !ran || err == nil || !strings.Contains(err.Error(), "broken") {
		e.Errorf("panicking work gave %v, %v", ran, err)
	}
	together(1, func(int) {
		_, _ = r.Do(ctx, "a", func(context.Context) error { runtime.Goexit(); return nil })
	})
	e.want(false, r.Contains, "a")
	e.wantDo(r, "a", true)
	e.want(true, r.Contains, "a")
	e.wantDo(r, "a", false)
}

func oneConcurrentCallerWorks(e *env) {
	r := e.open(repository.Config{LeaseTerm: longLease})
	replicas := []*repository.Repository{r, e.peer(r, repository.Config{LeaseTerm: longLease, Packed: true})}
	for _, id := range numbered("id-", 10) {
		var running, runs atomic.Int32
		declined := errors.New("declined")
		together(32, func(i int) {
			_, err := replicas[i%2].Do(e.Context(), id, func(context.Context) error {
				defer running.Add(-1)
				if running.Add(1) > 1 {
					e.Errorf("two callers work on %s at once", id)
				}
				if runs.Add(1) < 3 {
					return declined
				}
				return nil
			})
			if err != nil && !errors.Is(err, declined) {
				e.Error(err)
			}
		})
		if runs.Load() != 3 {
			e.Fatalf("%s ran %d times, want two failures and one success", id, runs.Load())
		}
	}
}

func workOutlastsTheTerm(e *env) {
	const term = 3 * time.Second
	r := e.open(repository.Config{LeaseTerm: term})
	rival := e.peer(r, repository.Config{})
	end := e.hold(r, "a")

	ctx, cancel := context.WithTimeout(e.Context(), 4*term/3)
	defer cancel()
	if ran, err := rival.Do(ctx, "a", succeed); ran || !errors.Is(err, context.DeadlineExceeded) {
		e.Errorf("the rival got %v, %v; want it to wait", ran, err)
	}
	expect.NoError(e, end(nil))
	e.wantDo(rival, "a", false)
}

func batchSettlesEachID(e *env) {
	r := e.open(repository.Config{LeaseTerm: longLease, Partitions: 3})
	e.wantDo(r, "old", true)
	got, err := r.DoBatch(e.Context(), []string{"a", "old", "bad", "a", "bad", "b"}, func(_ context.Context, held []int, done func(int)) error {
		if want := []int{0, 2, 5}; !slices.Equal(held, want) {
			e.Errorf("held %v, want %v", held, want)
		}
		for _, position := range []int{5, 0, 0, 1, -1, 99} {
			done(position)
		}
		return nil
	})
	want := []repository.Outcome{
		repository.Done, repository.Duplicate, repository.Unfinished, repository.Duplicate, repository.Unfinished, repository.Done,
	}
	if err != nil || !slices.Equal(got, want) {
		e.Errorf("got %v, %v; want %v", got, err, want)
	}
	e.want(true, r.Contains, "a", "b")
	e.wantDo(r, "bad", true)
}

func batchWaitsInOrder(e *env) {
	r := e.open(repository.Config{LeaseTerm: longLease, Partitions: 3})
	rival := e.peer(r, repository.Config{LeaseTerm: longLease})
	end := e.hold(rival, "b")

	var order []int
	began := make(chan struct{})
	together(2, func(side int) {
		if side == 1 {
			<-began
			e.wantDo(rival, "c", true) // would wait if the batch held it
			_ = end(errors.New("declined"))
			return
		}
		_, err := r.DoBatch(e.Context(), []string{"a", "b", "c", "d"}, func(_ context.Context, held []int, done func(int)) error {
			if order = append(order, held...); held[0] == 0 {
				close(began)
			}
			for _, position := range held {
				done(position)
			}
			return nil
		})
		if err != nil {
			e.Error(err)
		}
	})
	if want := []int{0, 1, 3}; !slices.Equal(order, want) {
		e.Errorf("worked on %v, want %v", order, want)
	}
}

func closeCancelsWork(e *env) {
	r := e.open(repository.Config{})
	started := make(chan struct{})
	together(2, func(side int) {
		if side == 1 {
			<-started
			if err := r.Close(); err != nil {
				e.Error(err)
			}
			return
		}
		ran, err := r.Do(e.Context(), "a", func(ctx context.Context) error {
			close(started)
			<-ctx.Done()
			if cause := context.Cause(ctx); !errors.Is(cause, repository.ErrClosed) {
				e.Errorf("the cause is %v", cause)
			}
			return nil // finished just in time, so Close must let the add through
		})
		if !ran || err != nil {
			e.Errorf("got %v, %v", ran, err)
		}
	})
}
