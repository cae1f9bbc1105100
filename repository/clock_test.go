package repository

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
)

// These tests run in virtual time, on a log in memory.

func TestCacheStopsAnsweringWhenNotConfirmedCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newFakeTopic()
		r := log.open(t, Config{})
		ctx := t.Context()
		_, _ = r.Add(ctx, "a")
		time.Sleep(time.Hour + time.Millisecond) // probes alone keep it trusted
		log.set(func() { log.down = true })

		time.Sleep(protocol.TrustPeriod - time.Second)
		if found, err := r.Contains(ctx, "a"); !found || err != nil || r.Stats().State != StateDisconnected {
			t.Fatalf("within the period: %v, %v, %s", found, err, r.Stats().State)
		}
		time.Sleep(time.Second)
		_, containsErr := r.Contains(ctx, "a")
		_, addErr := r.Add(ctx, "a")
		if !errors.Is(containsErr, context.DeadlineExceeded) || !errors.Is(addErr, context.DeadlineExceeded) {
			t.Fatalf("after the period: %v and %v", containsErr, addErr)
		}

		log.set(func() { log.down = false })
		time.Sleep(time.Minute)
		if first, err := r.Add(ctx, "b"); !first || err != nil || r.Stats().State != StateLive {
			t.Fatalf("once connected again: %v, %v, %s", first, err, r.Stats().State)
		}
	})
}

func TestFullQueuePushesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newFakeTopic()
		r := log.open(t, Config{Packed: true})
		log.set(func() { log.down = true })
		var callers sync.WaitGroup
		var failed atomic.Int32
		const batches = protocol.MaxPending/protocol.MaxRound + 3
		for batch := range batches {
			ids := make([]string, protocol.MaxRound)
			for i := range ids {
				ids[i] = fmt.Sprint(batch, "/", i)
			}
			callers.Go(func() {
				if _, err := r.AddBatch(t.Context(), ids); errors.Is(err, context.DeadlineExceeded) {
					failed.Add(1)
				}
			})
		}
		synctest.Wait()
		if pending := r.Stats().Pending; pending != protocol.MaxPending {
			t.Errorf("%d writes are pending, want %d", pending, protocol.MaxPending)
		}
		if callers.Wait(); failed.Load() != batches {
			t.Errorf("%d of %d calls timed out", failed.Load(), batches)
		}
	})
}

func TestLeaseIsKeptForHoursAndLostWithinATerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newFakeTopic()
		r := log.open(t, Config{})
		_, err := r.Do(t.Context(), "a", func(ctx context.Context) error {
			if time.Sleep(2 * time.Hour); ctx.Err() != nil {
				t.Error("the lease was not renewed")
			}
			log.set(func() { log.down = true })
			cutAt := time.Now()
			<-ctx.Done()
			if waited := time.Since(cutAt); waited > defaultLeaseTerm || waited < defaultLeaseTerm/2 {
				t.Errorf("the work was cancelled after %v", waited)
			}
			return ctx.Err()
		})
		if !errors.Is(err, ErrLeaseLost) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWorkDoesNotStartOnAClaimThatWinsTooLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newFakeTopic()
		r := log.open(t, Config{})
		log.set(func() { log.down = true })
		var call sync.WaitGroup
		call.Go(func() {
			if ran, err := r.Do(t.Context(), "a", func(context.Context) error { return nil }); ran || !errors.Is(err, ErrClosed) {
				t.Errorf("got %v, %v", ran, err)
			}
		})
		synctest.Wait()
		r.mu.Lock()
		r.closing = true // as Close does, a moment before the work's context ends
		r.mu.Unlock()
		log.set(func() { log.down = false })
		call.Wait()
		if r.Close(); log.count(broadcast.Release) != 1 {
			t.Error("the lease was not released")
		}
	})
}

func TestCloseDoesNotWaitForeverForWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFakeTopic().open(t, Config{})
		result := make(chan error)
		go func() {
			_, err := r.Do(t.Context(), "a", func(context.Context) error { time.Sleep(time.Hour); return nil })
			result <- err
		}()
		synctest.Wait()
		began := time.Now()
		if err := r.Close(); err != nil || time.Since(began) != closeGrace {
			t.Errorf("Close gave %v after %v", err, time.Since(began))
		}
		if err := <-result; !errors.Is(err, ErrClosed) || !errors.Is(err, ErrUnknownOutcome) {
			t.Errorf("the late work got %v", err)
		}
	})
}

// stalling holds up the caller that goes to sleep on it, as a busy scheduler might.
type stalling struct {
	context.Context
	resume chan struct{}
}

func (s stalling) Done() <-chan struct{} {
	<-s.resume
	return nil
}

func TestReplayWaitsForACallerThatWakesLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newFakeTopic()
		r := log.open(t, Config{})
		replayedWithinAnHour := func() bool {
			time.Sleep(time.Hour)
			synctest.Wait()
			return log.replays.Load() > 1
		}
		log.set(func() { log.down = true })
		ctx := stalling{t.Context(), make(chan struct{})}
		go func() { _, _ = r.Add(ctx, "a") }()
		synctest.Wait()
		log.breakOff()
		if replayedWithinAnHour() {
			t.Error("the replay began before the caller had given up its wins")
		}
		close(ctx.resume)
		if !replayedWithinAnHour() {
			t.Error("the replay never began")
		}
	})
}
