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

// These tests run in virtual time, on a log in memory that they can cut off.

type unreliableLog struct {
	*memoryLog
	cutOff *atomic.Bool
	skew   time.Duration
	// asked notes the time from which a replay looks for leases.
	asked *time.Time
}

func (l unreliableLog) Publish(r broadcast.Record) error {
	if l.cutOff.Load() {
		return nil
	}
	return l.memoryLog.Publish(r)
}

func (l unreliableLog) CatchUp(context.Context) error {
	if l.cutOff.Load() {
		return errors.New("cut off")
	}
	return nil
}

func (l unreliableLog) OffsetsAt(ctx context.Context, at time.Time) ([]int64, error) {
	*l.asked = at
	return l.memoryLog.OffsetsAt(ctx, at)
}

func (l unreliableLog) Follow(ctx context.Context, receive func([]broadcast.Record) error) error {
	return l.memoryLog.Follow(ctx, func(records []broadcast.Record) error {
		records[0].Time = records[0].Time.Add(l.skew)
		return receive(records)
	})
}

func openUnreliable(t *testing.T, cfg Config, skew time.Duration) (*Repository, unreliableLog) {
	log := unreliableLog{cutOff: new(atomic.Bool), skew: skew, asked: new(time.Time)}
	r, err := open(t.Context(), cfg.settled(), func(context.Context, broadcast.Config) (stateLog, error) {
		fresh := log
		fresh.memoryLog = newMemoryLog()
		return fresh, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r, log
}

func TestCacheStopsAnsweringWhenNotConfirmedCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log := openUnreliable(t, Config{}, 0)
		ctx := t.Context()
		_, _ = r.Add(ctx, "a")
		time.Sleep(time.Hour + time.Millisecond) // probes alone keep it trusted
		log.cutOff.Store(true)

		time.Sleep(trustPeriod - time.Second)
		if found, err := r.Contains(ctx, "a"); !found || err != nil || r.Stats().State != StateDisconnected {
			t.Fatalf("within the period: %v, %v, %s", found, err, r.Stats().State)
		}
		time.Sleep(time.Second)
		_, containsErr := r.Contains(ctx, "a")
		_, addErr := r.Add(ctx, "a")
		if !errors.Is(containsErr, context.DeadlineExceeded) || !errors.Is(addErr, context.DeadlineExceeded) {
			t.Fatalf("after the period: %v and %v", containsErr, addErr)
		}

		log.cutOff.Store(false)
		time.Sleep(time.Minute)
		if first, err := r.Add(ctx, "b"); !first || err != nil || r.Stats().State != StateLive {
			t.Fatalf("once connected again: %v, %v, %s", first, err, r.Stats().State)
		}
	})
}

func TestLogsClockIsUsedWhenOursIsOff(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			r, log := openUnreliable(t, Config{TTL: time.Minute}, skew)
			if want := time.Now().Add(skew - broadcast.LeaseCover); !log.asked.Equal(want) {
				t.Errorf("leases were read from %v, want %v", log.asked, want)
			}
			_, _ = r.Add(t.Context(), "a")
			time.Sleep(time.Minute - time.Millisecond)
			before, _ := r.Contains(t.Context(), "a")
			time.Sleep(time.Millisecond)
			if after, _ := r.Contains(t.Context(), "a"); !before || after {
				t.Errorf("skew %v: found %v just before the TTL, and %v at it", skew, before, after)
			}
		})
	}
}

func TestFullQueuePushesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log := openUnreliable(t, Config{Packed: true}, 0)
		log.cutOff.Store(true)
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
		r, log := openUnreliable(t, Config{}, 0)
		_, err := r.Do(t.Context(), "a", func(ctx context.Context) error {
			if time.Sleep(2 * time.Hour); ctx.Err() != nil {
				t.Error("the lease was not renewed")
			}
			log.cutOff.Store(true)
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

// slowLog holds back claims until pass is closed.
type slowLog struct {
	*memoryLog
	pass chan struct{}
}

func (l slowLog) Publish(r broadcast.Record) error {
	if r.Action == broadcast.Claim {
		<-l.pass
	}
	return l.memoryLog.Publish(r)
}

func TestWorkDoesNotStartOnAClaimThatWinsTooLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := slowLog{newMemoryLog(), make(chan struct{})}
		r, err := open(t.Context(), Config{}.settled(), func(context.Context, broadcast.Config) (stateLog, error) { return log, nil })
		if err != nil {
			t.Fatal(err)
		}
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
		close(log.pass)
		call.Wait()
		if r.Close(); r.Stats().CacheCounter != 2 {
			t.Error("the lease was not released")
		}
	})
}

func TestCloseDoesNotWaitForeverForWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := openUnreliable(t, Config{}, 0)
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
		r, log := openUnreliable(t, Config{}, 0)
		opened := *log.asked
		replayedWithinAnHour := func() bool {
			time.Sleep(time.Hour)
			synctest.Wait()
			return !log.asked.Equal(opened)
		}
		log.cutOff.Store(true)
		ctx := stalling{t.Context(), make(chan struct{})}
		go func() { _, _ = r.Add(ctx, "a") }()
		if replayedWithinAnHour() {
			t.Error("the replay began before the caller had given up its wins")
		}
		close(ctx.resume)
		if !replayedWithinAnHour() {
			t.Error("the replay never began")
		}
	})
}
