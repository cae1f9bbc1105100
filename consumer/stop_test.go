//go:build cgo

package consumer_test

import (
	"context"
	"errors"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// stop calls Stop from two goroutines and then once more, and returns its result.
func (b *bed) stop(c *consumer.Consumer) error {
	b.Helper()
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() { _ = c.Stop() }) // the last call gives the result
	}
	b.awaitClosed("the stop", c.Done())
	callers.Wait()
	return c.Stop()
}

func TestStopWhenIdleOrNotStarted(t *testing.T) {
	b := newBed(t, 1)
	unstarted, err := b.builder(nil).Build()
	expect.NoError(t, err)
	expect.NoError(t, b.stop(unstarted))
	expectFaults(t, unstarted.Start(t.Context()), "build another")

	expect.NoError(t, b.stop(b.start(b.builder(nil))))

	idle := b.start(b.builder(nil))
	b.awaitAssignment(idle)
	expectFaults(t, idle.Start(t.Context()), "build another")
	expect.NoError(t, b.stop(idle))
}

func TestStopFromInsideTheTargetLeavesTheRestForARestart(t *testing.T) {
	b := newBed(t, 1)
	ids := recordtest.IDs("e", 100)
	b.send(0, ids...)
	var c *consumer.Consumer
	c, err := b.builder(func(_ context.Context, r *consumer.Record) error {
		if r.ID() == "e9" {
			return c.Stop()
		}
		return nil
	}).WithDrainTimeout(time.Hour).Build()
	expect.NoError(t, err)
	expect.NoError(t, c.Start(t.Context()))
	b.awaitClosed("the stop", c.Done())
	expect.NoError(t, c.Wait())
	b.expectHandled(ids[:10]...)
	b.expectCommit(0, 10)
	b.expectStored("e10", false)

	b.start(b.builder(nil))
	b.awaitCommit(0, 100)
	b.expectHandled(ids...)
}

func TestStopFromAnotherConsumersTargetWaits(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a")
	g := newGate("a")
	busy := b.start(b.plain(g.hold).WithDrainTimeout(time.Hour))
	b.awaitClosed("the target", g.reached)
	afterStop := make(chan consumer.State, 1)
	b.start(b.plain(func(context.Context, *consumer.Record) error {
		err := busy.Stop()
		afterStop <- busy.Stats().State
		return err
	}).WithGroupID("supervisor"))
	b.await("the stop to begin", func() bool { return busy.Stats().State == consumer.StateStopping })
	g.open()
	if state := <-afterStop; state != consumer.StateStopped {
		t.Errorf("Stop returned while the consumer was %s", state)
	}
}

func TestEndingTheContextLetsTheTargetFinish(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a", "b")
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
	c, err := b.builder(func(ctx context.Context, _ *consumer.Record) error {
		cancel()
		if ctx.Err() != nil || ctx.Value(key{}) != "value" {
			t.Errorf("the target's context has ended (%v) or lost its values", ctx.Err())
		}
		return nil
	}).Build()
	expect.NoError(t, err)
	expect.NoError(t, c.Start(ctx))
	expect.NoError(t, c.Wait())
	b.expectHandled("a")
	b.expectCommit(0, 1)
}

func TestStopCancelsATargetThatOutlastsTheDrain(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a", "b")
	g := newGate("b")
	c := b.start(b.builder(g.hold).WithDrainTimeout(500*time.Millisecond).WithDeadLetter(dead, 1))
	b.awaitClosed("the target", g.reached)
	expect.NoError(t, b.stop(c))
	b.expectCommit(0, 1)
	b.expectStored("b", false)
}

func TestStopAbandonsATargetThatIgnoresItsContext(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a", "b")
	g := newGate("b")
	defer g.open()
	c := b.start(b.builder(func(ctx context.Context, r *consumer.Record) error {
		return g.hold(context.WithoutCancel(ctx), r)
	}).WithDrainTimeout(50 * time.Millisecond))
	b.awaitClosed("the target", g.reached)
	b.awaitCommit(0, 1)
	expectFaults(t, b.stop(c), "abandoned work on source partition 0")
	b.expectCommit(0, 1)
}

func TestStopInTheMiddleOfARebalance(t *testing.T) {
	b := newBed(t, 2)
	b.send(0, "a")
	g := newGate("a")
	first := b.start(b.builder(g.hold).WithDrainTimeout(2 * time.Second))
	b.awaitClosed("the target", g.reached)
	second := b.start(b.builder(g.hold).WithDrainTimeout(time.Second))
	b.await("the rebalance", func() bool { return first.Stats().State == consumer.StateJoining })
	go func() { _ = second.Stop() }() // b.stop gives the result
	expect.NoError(t, b.stop(first))
	expect.NoError(t, b.stop(second))
	b.expectCommit(0, 0)
}

// A member that rejoins has handed its partitions on, and their next owner starts from the last commit.
func TestARevocationThatMeetsAStopCommitsBeforeItRejoins(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a", "b")
	g := newGate("b")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, err := b.plain(g.hold).WithCommitMode(consumer.CommitPeriodic).WithCommitInterval(time.Hour).
		WithDrainTimeout(time.Second).Build()
	expect.NoError(t, err)
	expect.NoError(t, c.Start(ctx))
	b.awaitClosed("the target", g.reached)
	b.await("the first record to finish", func() bool { return c.Stats().Queued == 1 })

	requests := make(chan kmsg.Key, 1)
	b.cluster.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.RebalanceInProgress, When: func(kmsg.Request) bool {
			cancel() // during the poll that is to bring the revocation
			return true
		}},
		kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup, kmsg.OffsetCommit}, Count: -1, When: func(request kmsg.Request) bool {
			select {
			case requests <- kmsg.Key(request.Key()):
			default:
			}
			return false
		}})
	b.awaitClosed("the stop", c.Done())
	expect.NoError(t, c.Wait())
	b.expectCommit(0, 1)
	if first := <-requests; first != kmsg.OffsetCommit {
		t.Errorf("%s came before the commit", first.Name())
	}
}

func TestStopWithTheBrokerDown(t *testing.T) {
	b := newBed(t, 1)
	// Goroutines inherit the label. Another test's client may still wait for a broker that is gone for good.
	label := t.Name() + " on " + client
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("test", label)))
	b.send(0, "a")
	g := newGate("a")
	c := b.start(b.builder(g.hold).WithBaseConfig(b.config("session.timeout.ms", 2000)))
	b.awaitClosed("the target", g.reached)
	b.await("the start to be committed", func() bool { return c.Stats().Commits == 1 })
	var back atomic.Bool
	b.cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		return nil, errors.New("hang up"), !back.Load()
	})
	g.open()
	neverConnected := b.start(b.builder(nil))
	t.Log("Stop says:", b.stop(c))
	if commits := c.Stats().Commits; commits != 1 {
		t.Errorf("counted %d commits", commits)
	}
	expect.NoError(t, b.stop(neverConnected))

	// A commit that was being retried holds its client open until the broker answers.
	back.Store(true)
	b.await("the client to close", func() bool {
		var stacks strings.Builder
		expect.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return !slices.ContainsFunc(strings.Split(stacks.String(), "\n\n"), func(stack string) bool {
			return strings.Contains(stack, label) && strings.Contains(stack, "(*session).closeClient")
		})
	})
}

func TestMembersComeAndGoWithoutRepeatingWork(t *testing.T) {
	for _, strategy := range []string{"range", "cooperative-sticky"} {
		t.Run(strategy, func(t *testing.T) {
			b := newBed(t, 2)
			ids := slices.Concat(recordtest.IDs("a", 200), recordtest.IDs("b", 200))
			b.send(0, ids[:200]...)
			b.send(1, ids[200:]...)
			// With no repository and no timely commits, only the commit on revocation prevents repeats.
			permits := make(chan struct{})
			member := func() *consumer.Consumer {
				return b.start(b.plain(func(context.Context, *consumer.Record) error {
					select {
					case <-permits:
					case <-time.After(100 * time.Millisecond):
					}
					return nil
				}).WithCommitMode(consumer.CommitPeriodic).WithCommitInterval(time.Hour).WithQueueLimit(50, 1<<20).
					WithBaseConfig(b.config("partition.assignment.strategy", strategy)))
			}
			first := member()
			b.await("both partitions to pause", func() bool { return first.Stats().Paused == 2 })
			second := member()
			b.await("the second to work", func() bool { return second.Stats().Handled > 0 })
			expect.NoError(t, second.Stop())
			close(permits)
			b.awaitHandled(len(ids))
			expect.NoError(t, first.Stop())
			b.expectEachOnce(ids...)
		})
	}
}

func TestALostAssignmentRepeatsNothing(t *testing.T) {
	b := newBed(t, 1)
	ids := recordtest.IDs("e", 10)
	b.send(0, ids...)
	g := newGate("e4")
	c := b.start(b.builder(g.hold).WithCommitMode(consumer.CommitPeriodic).WithCommitInterval(time.Hour))
	b.awaitClosed("the target", g.reached)
	b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.IllegalGeneration})
	b.await("the loss", func() bool { return c.Stats().Partitions == 0 })
	g.open()
	b.awaitHandled(10)
	b.expectCommit(0, 0)
	expect.NoError(t, c.Stop())
	b.expectHandled(ids...)
	if stats := c.Stats(); stats.Duplicates != 5 {
		t.Errorf("stats are %+v, want the five uncommitted records as duplicates", stats)
	}
}
