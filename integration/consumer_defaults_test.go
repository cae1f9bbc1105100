//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/commitmeta"
	"github.com/seenlog/seenlog/internal/kafka/librdkafka"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

func TestConsumerGroupGoesOnWithinTwelveSecondsOfAKill(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerGroupGoesOnWithinTwelveSecondsOfAKill)
}

// The member dies inside its target, so its successor must outwait both its session and its lease.
func testConsumerGroupGoesOnWithinTwelveSecondsOfAKill(t *testing.T) {
	t.Parallel()
	plan := newMemberPlan(t, 2, 0, 0)
	plan.HangOn = "A"
	records := recordtest.New(t, plan.Brokers)
	victim := plan.start(t)
	plan.HangOn = ""
	survivor := plan.start(t)

	// Each probe is handled by its partition's owner, which shows when both have one.
	last := func(m *memberProcess) string {
		lines := append([]journalLine{{}}, m.lines()...)
		return lines[len(lines)-1].text
	}
	round, victims := 0, -1
	expect.Eventually(t, "a partition for each member", func() bool {
		round++
		probes := []string{fmt.Sprint(round, "-0"), fmt.Sprint(round, "-1")}
		records.Write(plan.Source, recordtest.Event(0, probes[0]), recordtest.Event(1, probes[1]))
		expect.Eventually(t, "the probes", func() bool { return len(victim.lines())+len(survivor.lines()) >= 2*round })
		victims = slices.Index(probes, last(victim))
		return victims >= 0 && last(survivor) == probes[1-victims]
	})
	records.Write(plan.Source, recordtest.Events(victims, "A", "after")...)
	victim.awaitLine("A")
	killed := time.Now()
	victim.kill()

	survivor.awaitLine("after")
	lines := survivor.lines()
	took := lines[len(lines)-1].at.Sub(killed)
	t.Logf("the dead member's partition went on after %s", took)
	if took > 12*time.Second || lines[len(lines)-2].text != "A" {
		t.Errorf("after %s the survivor has handled %v", took, lines)
	}
	survivor.leave()
}

func expectExpired(t *testing.T, c *consumer.Consumer, want int64) {
	t.Helper()
	if got := c.Stats().Expired; got != want {
		t.Errorf("%d offsets are counted as expired, want %d", got, want)
	}
}

// DeleteRecords moves the log's start as retention does, and at once.
func (b *groupBed) deleteBefore(offset int) {
	results, err := admin(b.t).DeleteRecords(b.t.Context(), []kafka.TopicPartition{{Topic: &b.source, Offset: kafka.Offset(offset)}})
	expect.NoError(b.t, err)
	expect.NoError(b.t, results.DeleteRecordsResults[0].TopicPartition.Error)
}

func TestConsumerReportsRecordsThatWereDeletedBeforeItReadThem(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerReportsRecordsThatWereDeletedBeforeItReadThem)
}

func testConsumerReportsRecordsThatWereDeletedBeforeItReadThem(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	var log recordtest.Log
	expectReported := func(c *consumer.Consumer, from, to int64) {
		t.Helper()
		expect.Eventually(t, "the commit", func() bool { return b.Committed(b.group, b.source, 0) >= to })
		expectExpired(t, c, to-from)
		if log.Count(fmt.Sprintf(`"first_offset":%d,"last_offset":%d`, from, to-1)) != 1 {
			t.Errorf("offsets %d to %d are not reported once: %s", from, to-1, &log)
		}
		expect.NoError(t, c.Stop())
	}
	builder := func() *consumer.Builder { return b.builder().WithBaseConfig(b.Config()).WithLogger(zerolog.New(&log)) }

	// A new group has lost nothing.
	b.Write(b.source, recordtest.Events(0, "a", "b", "c")...)
	b.deleteBefore(2)
	c := b.start(builder())
	b.expectAtCommit(3, "c")
	expect.NoError(t, c.Stop())
	expectExpired(t, c, 0)

	// At an assignment, with no record left.
	b.Write(b.source, recordtest.Events(0, "d", "e")...)
	b.deleteBefore(5)
	expectReported(b.start(builder()), 3, 5)

	// While it runs, behind a target that hangs.
	const end, start = 12_005, 12_000
	released := make(chan struct{})
	c = b.start(builder().WithTarget(b.journaling(func(context.Context) { <-released })))
	b.Write(b.source, recordtest.Events(0, recordtest.IDs("e", end-5)...)...)
	expect.Eventually(t, "the pause", func() bool { return c.Stats().Paused == 1 })
	unread := 5 + c.Stats().Received
	b.deleteBefore(start)
	close(released)
	expect.Eventually(t, "the last record", func() bool { return b.Committed(b.group, b.source, 0) == end })
	expectReported(c, unread, start)
	if got, want := c.Stats().Handled, end-5-(start-unread); got != want {
		t.Errorf("%d records were handled, want %d", got, want)
	}
}

func TestConsumerTakesNoGapOfCompactionOrTransactionsForALoss(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerTakesNoGapOfCompactionOrTransactionsForALoss)
}

func testConsumerTakesNoGapOfCompactionOrTransactionsForALoss(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	b.source = newTopic(t, 1, map[string]string{"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"})
	producer, err := librdkafka.NewProducer(librdkafka.Options{User: b.Config(), Defaults: kafka.ConfigMap{"transactional.id": b.group}}, nil)
	expect.NoError(t, err)
	defer producer.Close()
	expect.NoError(t, producer.InitTransactions(t.Context()))
	written := int64(0)
	expect.Eventually(t, "the first record to be compacted away", func() bool {
		event := recordtest.Event(0, fmt.Sprint(written))
		event.TopicPartition.Topic, event.Key = &b.source, []byte("key")
		expect.NoError(t, producer.BeginTransaction())
		expect.NoError(t, producer.Produce(event, make(chan kafka.Event, 1)))
		expect.NoError(t, producer.CommitTransaction(t.Context()))
		written++
		left := b.Read(b.source, 0)
		return len(left) > 0 && left[0].TopicPartition.Offset > 2
	})
	b.Commit(b.group, b.source, 0, 0, "")
	c := b.start(b.builder())
	expect.Eventually(t, "the commit", func() bool { return b.Committed(b.group, b.source, 0) == 2*written })
	expectExpired(t, c, 0)
}

func TestConsumerPassesAFailingKeyHoweverManyRecordsFollow(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerPassesAFailingKeyHoweverManyRecordsFollow)
}

// More than a queue of the failing key's records follow it, and more than a queue of others. There is no
// repository, so only the commits prevent repeats. The second member has what a killed one would leave.
func testConsumerPassesAFailingKeyHoweverManyRecordsFollow(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	good, bad := recordtest.IDs("good", 15_000), recordtest.IDs("late", 15_000)
	var events []*kafka.Message
	for i := range good {
		events = append(events, recordtest.Events(0, bad[i], good[i])...)
		events[2*i].Key, events[2*i+1].Key = []byte("failing"), fmt.Append(nil, i%1000)
	}
	b.Write(b.source, events[:24_000]...)
	var cured atomic.Bool
	member := func() *consumer.Consumer {
		return b.start(b.builder().WithBaseConfig(b.Config()).WithConcurrency(8).WithTarget(
			consumer.SubscriberFunc(func(ctx context.Context, _ string, _ any, _ map[string]string) error {
				id := consumer.RecordFrom(ctx).ID()
				if id == bad[0] && !cured.Load() {
					return errors.New("not yet")
				}
				b.mu.Lock()
				defer b.mu.Unlock()
				b.journal = append(b.journal, id)
				return nil
			})))
	}
	await := func(c *consumer.Consumer, handled int64) {
		t.Helper()
		expect.Eventually(t, fmt.Sprint(handled, " records"), func() bool {
			stats := c.Stats()
			if stats.Queued > 10_256 {
				t.Fatalf("%d records are queued", stats.Queued)
			}
			return stats.Handled >= handled
		})
	}

	first := member()
	await(first, 12_000)
	var running string
	expect.Eventually(t, "a commit that notes them all", func() bool {
		running = b.CommittedMetadata(b.group, b.source, 0)
		return commitmeta.ParseNote(&running, 0).Finished.Skip(0) == 24_000
	})
	expect.NoError(t, first.Stop())
	b.Commit(b.group, b.source, 0, 0, running)

	b.Write(b.source, events[24_000:]...)
	second := member()
	await(second, 3000)
	if committed := b.Committed(b.group, b.source, 0); committed != 0 {
		t.Errorf("offset %d is committed", committed)
	}
	cured.Store(true)
	await(second, 18_000)
	expect.Eventually(t, "the last commit", func() bool { return b.Committed(b.group, b.source, 0) == 30_000 })
	expect.NoError(t, second.Stop())
	t.Logf("the second member fetched %d records", second.Stats().Received)

	handled := b.handled()
	if !slices.Equal(slices.Sorted(slices.Values(handled[:len(good)])), slices.Sorted(slices.Values(good))) || !slices.Equal(handled[len(good):], bad) {
		t.Errorf("%d records were handled, and not the other keys' once each and then the failing key's in order", len(handled))
	}
}

func TestConsumerKeepsItsPlaceWhileItDrainsForLongerThanItsSession(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerKeepsItsPlaceWhileItDrainsForLongerThanItsSession)
}

// The drain timeout is longer than the session, so heartbeats must go on while a revocation waits.
func testConsumerKeepsItsPlaceWhileItDrainsForLongerThanItsSession(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	config := b.Config()
	config["session.timeout.ms"], config["heartbeat.interval.ms"] = 5000, 100
	builder := b.builder().WithBaseConfig(config).WithTarget(b.journaling(func(context.Context) {
		time.Sleep(8 * time.Second) // the passing of time is the fault
	}))
	b.start(builder)
	b.Write(b.source, recordtest.Event(0, "slow"))
	expect.Eventually(t, "the call", func() bool { return b.begun.Load() == 1 })
	b.start(builder)
	b.expectAtCommit(1, "slow")
	if calls := b.begun.Load(); calls != 1 {
		t.Errorf("%d calls began", calls)
	}
}

func TestConsumerKeepsOrderAndRepeatsNothingWhileFailingKeysChangeOwners(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerKeepsOrderAndRepeatsNothingWhileFailingKeysChangeOwners)
}

// Little memory makes pauses, seeks and changes of owner meet. Each of the first keys fails until its
// round, and there is no repository.
func testConsumerKeepsOrderAndRepeatsNothingWhileFailingKeysChangeOwners(t *testing.T) {
	t.Parallel()
	const partitions, events, failingKeys, seed = 3, 9000, 3, 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, seed))
	b := newGroupBed(t, partitions)
	ids := recordtest.IDs("e", events)
	records, keyOf, healthy := recordtest.Events(0, ids...), map[string]int{}, 0
	for i, record := range records {
		key := random.IntN(20)
		record.TopicPartition.Partition, record.Key = int32(i%partitions), fmt.Append(nil, key)
		keyOf[ids[i]] = key
		if key >= failingKeys {
			healthy++
		}
	}
	b.Write(b.source, records...)
	var cured atomic.Int64
	journal := b.journaling(func(context.Context) {})
	builder := b.builder().WithConcurrency(4).WithQueueLimit(200, 1<<20).WithMemoryLimit(1<<20).WithRetryBackoff(50*time.Millisecond, 200*time.Millisecond).
		WithLogger(zerolog.Nop()).WithTarget(consumer.SubscriberFunc(func(ctx context.Context, topic string, msg any, fields map[string]string) error {
		if key := keyOf[consumer.RecordFrom(ctx).ID()]; key < failingKeys && int64(key) >= cured.Load() {
			return errors.New("not yet")
		}
		return journal.OnEvent(ctx, topic, msg, fields)
	}))
	c := b.start(builder)
	for round, handled := range []int{healthy / 2, healthy, healthy + 100, healthy + 600} {
		expect.Eventually(t, fmt.Sprint(handled, " records"), func() bool { return len(b.handled()) >= handled })
		cured.Store(int64(round))
		next := b.start(builder)
		expect.NoError(t, c.Stop())
		c = next
	}
	for partition := range partitions {
		expect.Eventually(t, "the last commit", func() bool { return b.Committed(b.group, b.source, partition) == events/partitions })
	}
	expectExpired(t, c, 0)

	last := map[[2]int]int{}
	for _, id := range b.handled() {
		i := slices.Index(ids, id)
		lane := [2]int{i % partitions, keyOf[id]}
		if before, found := last[lane]; found && i <= before {
			t.Fatalf("record %d was handled after record %d of its key", i, before)
		}
		last[lane] = i
	}
	if handled := len(b.handled()); handled != events {
		t.Errorf("%d of %d records were handled", handled, events)
	}
}
