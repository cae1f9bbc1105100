package repository_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

// openBreakable also returns a function that gives the producer a fatal error, and
// returns once the rebuild has begun.
func (f faulty) openBreakable() (r *repository.Repository, breakProducer func()) {
	var replayed atomic.Bool
	r = f.open(repository.Config{OnProgress: func(repository.Progress) { replayed.Store(true) }})
	return r, func() {
		replayed.Store(false)
		f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.OutOfOrderSequenceNumber})
		_, err := r.Add(f.t.Context(), "fatal")
		wantError(f.t, err, repository.ErrUnknownOutcome)
		faketest.Eventually(f.t, "the rebuild", replayed.Load)
	}
}

func TestWorkThatSpansARebuildIsCancelledAndStored(t *testing.T) {
	f := newFaulty(t)
	r := f.open(repository.Config{})
	ran, err := r.Do(t.Context(), "a", func(ctx context.Context) error {
		if err := errors.Join(f.DeleteTopic("state"), f.CreateTopic("state", 1, nil)); err != nil {
			return err
		}
		<-ctx.Done()
		wantError(t, context.Cause(ctx), repository.ErrLeaseLost)
		return nil
	})
	if !ran || err != nil {
		t.Fatalf("got %v, %v", ran, err)
	}
	f.want(true, f.open(repository.Config{}).Contains, "a")
}

func TestFatalProducerErrorIsSurvived(t *testing.T) {
	f := newFaulty(t)
	r, breakProducer := f.openBreakable()
	f.want(true, r.Add, "before")
	breakProducer()
	f.want(true, r.Add, "after")
	f.want(false, r.Add, "before")
}

func TestWinThatWasNotReadBackOutlastsARebuild(t *testing.T) {
	f := newFaulty(t)
	r, breakProducer := f.openBreakable()
	see := f.blind()
	failed := make(chan error)
	go func() {
		_, err := r.Add(t.Context(), "a")
		failed <- err
	}()
	faketest.Eventually(t, "the add to be stored", func() bool { return f.PartitionInfo("state", 0).HighWatermark == 2 })
	breakProducer()
	wantError(t, <-failed, repository.ErrUnknownOutcome, "lost track")
	see()
	f.want(true, r.Add, "a")
	f.want(false, r.Add, "a")
}

func TestCallThatWaitsForALeaseIsToldWhyItEnded(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(faulty, *repository.Repository) error
		says string
	}{
		"Close": {func(_ faulty, r *repository.Repository) error { return r.Close() }, "closed"},
		"rebuild": {func(f faulty, _ *repository.Repository) error {
			return errors.Join(f.DeleteTopic("state"), f.CreateTopic("state", 1, nil))
		}, "lost track"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFaulty(t)
			holder, waiter := f.open(repository.Config{}), f.open(repository.Config{})
			_, _ = holder.Do(t.Context(), "held", func(context.Context) error {
				_, err := waiter.DoBatch(t.Context(), []string{"free", "held"}, func(_ context.Context, _ []int, done func(int)) error {
					done(0)
					go func() {
						faketest.Eventually(t, "the first add", func() bool { found, _ := holder.Contains(t.Context(), "free"); return found })
						_ = c.end(f, waiter)
					}()
					return nil
				})
				if wantError(t, err, nil, c.says); errors.Is(err, context.Canceled) || errors.Is(err, repository.ErrLeaseLost) {
					t.Errorf("got %v, though the context is live and no lease was held", err)
				}
				return nil
			})
		})
	}
}

func TestReplicaThatFellOutOfRangeRebuilds(t *testing.T) {
	f := newFaulty(t)
	r := f.open(repository.Config{})
	f.want(true, r.Add, "dropped")
	see := f.blind()
	raw := recordtest.New(t, f.brokers)
	raw.Write("state", camelAdd("missed"))
	raw.Write("state", camelAdd("kept"))
	if err := f.DeleteRecords("state", 0, 3); err != nil {
		t.Fatal(err)
	}
	see()
	if err := r.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.want(true, r.Contains, "kept")
	f.want(false, r.Contains, "dropped")
}
