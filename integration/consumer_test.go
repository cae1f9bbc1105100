//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

// groupBed runs consumers inside the test's process, and keeps the values that they handled.
type groupBed struct {
	*recordtest.Client
	t             *testing.T
	source, group string

	begun   atomic.Int64 // calls of a journaling target
	mu      sync.Mutex
	journal []string
}

func newGroupBed(t *testing.T, partitions int) *groupBed {
	return &groupBed{Client: recordtest.New(t, brokers(t)), t: t, source: newTopic(t, partitions, nil), group: topicName(t)}
}

// builder's target fails on values that start with "bad".
func (b *groupBed) builder() *consumer.Builder {
	config := b.Config()
	config["heartbeat.interval.ms"] = 100
	return consumer.NewConsumer().WithDriver(driverNamed(clientOf(b.t))).WithBaseConfig(config).WithGroupID(b.group).
		WithSubscription(consumer.Subscription{Topic: b.source}).
		WithTarget(consumer.SubscriberFunc(func(ctx context.Context, _ string, _ any, _ map[string]string) error {
			value := string(consumer.RecordFrom(ctx).Message().Value)
			if strings.HasPrefix(value, "bad") {
				return errors.New("a bad value")
			}
			b.mu.Lock()
			defer b.mu.Unlock()
			b.journal = append(b.journal, value)
			return nil
		}))
}

// journaling returns a target that does work, and then notes the record's ID.
func (b *groupBed) journaling(work func(context.Context)) consumer.Subscriber {
	return consumer.SubscriberFunc(func(ctx context.Context, _ string, _ any, _ map[string]string) error {
		b.begun.Add(1)
		work(ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.journal = append(b.journal, consumer.RecordFrom(ctx).ID())
		return nil
	})
}

func (b *groupBed) repository() *repository.Repository {
	repo, err := repository.Open(b.t.Context(), repository.Config{Brokers: brokers(b.t), Topic: topicName(b.t), Packed: true})
	expect.NoError(b.t, err)
	b.t.Cleanup(func() { repo.Close() })
	return repo
}

func (b *groupBed) start(builder *consumer.Builder) *consumer.Consumer {
	b.t.Helper()
	c, err := builder.Build()
	expect.NoError(b.t, err)
	expect.NoError(b.t, c.Start(context.Background()))
	b.t.Cleanup(func() { _ = c.Stop() }) // tests that care have called Stop themselves
	expect.Eventually(b.t, "the consumer to join", func() bool { return c.Stats().State == consumer.StateRunning })
	return c
}

func (b *groupBed) handled() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.journal)
}

func (b *groupBed) expectAtCommit(offset int64, want ...string) {
	b.t.Helper()
	expect.Eventually(b.t, "the commit", func() bool {
		return len(b.handled()) >= len(want) && b.Committed(b.group, b.source, 0) == offset
	})
	if got := b.handled(); !slices.Equal(got, want) {
		b.t.Fatalf("handled %q, want %q", got, want)
	}
}

func (b *groupBed) recreateSource() {
	b.Delete(b.source)
	client := admin(b.t)
	expect.Eventually(b.t, "the topic to be created again", func() bool {
		return testbed.CreateTopic(b.t.Context(), client, b.source, 1, nil) == nil
	})
}

func TestConsumerSkipsNothingOfARecreatedTopic(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerSkipsNothingOfARecreatedTopic)
}

func testConsumerSkipsNothingOfARecreatedTopic(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	repo := b.repository()
	writeAndAwait := func(prefix string, count int, start func()) {
		values := recordtest.IDs(prefix, count)
		records := recordtest.Events(0, values...)
		for _, record := range records {
			record.Headers = nil
		}
		b.Write(b.source, records...)
		start()
		expect.Eventually(t, "every record of "+prefix, func() bool {
			handled := b.handled()
			return !slices.ContainsFunc(values, func(value string) bool { return !slices.Contains(handled, value) })
		})
	}
	c := b.start(b.builder().WithRepository(repo))
	defer expectExpired(t, c, 0)
	writeAndAwait("first", 10, func() {})
	for _, count := range []int{10, 15, 3} {
		b.recreateSource()
		writeAndAwait(fmt.Sprint(count, "-while-running"), count, func() {})
	}
	_ = c.Stop() // a commit may fail beside a deletion
	b.recreateSource()
	writeAndAwait("while-stopped", 10, func() { b.start(b.builder().WithRepository(repo)) })
}

func TestConsumerSkipsNothingFromAnOffsetOutOfRange(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerSkipsNothingFromAnOffsetOutOfRange)
}

func testConsumerSkipsNothingFromAnOffsetOutOfRange(t *testing.T) {
	t.Parallel()
	for _, stored := range []int64{1, 500} {
		b := newGroupBed(t, 1)
		b.Write(b.source, recordtest.Events(0, "a", "b", "c", "d")...)
		_, err := admin(t).DeleteRecords(t.Context(), []kafka.TopicPartition{{Topic: &b.source, Offset: 2}})
		expect.NoError(t, err)
		b.Commit(b.group, b.source, 0, stored, "")
		c := b.start(b.builder())
		b.expectAtCommit(4, "c", "d")
		expectExpired(t, c, max(0, 2-stored))
	}
}

func TestConsumerStartOffsetsAndCutsMoveTheGroupOnce(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerStartOffsetsAndCutsMoveTheGroupOnce)
}

func testConsumerStartOffsetsAndCutsMoveTheGroupOnce(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	b.Write(b.source, recordtest.Event(0, "a"))
	latest := b.start(b.builder().WithStartOffset(consumer.StartLatest))
	b.Write(b.source, recordtest.Event(0, "b"))
	b.expectAtCommit(2, "b")
	joiner := b.start(b.builder().WithStartOffset(consumer.StartEarliest))
	expect.NoError(t, latest.Stop())
	b.Write(b.source, recordtest.Event(0, "c"))
	b.expectAtCommit(3, "b", "c")
	expect.NoError(t, joiner.Stop())

	// What is written while all members are stopped is not skipped.
	b.Write(b.source, recordtest.Event(0, "meanwhile"))
	latest = b.start(b.builder().WithStartOffset(consumer.StartLatest))
	b.expectAtCommit(4, "b", "c", "meanwhile")
	expect.NoError(t, latest.Stop())

	b.journal = nil
	for range 2 {
		alone := b.start(b.builder().WithStartOffset(consumer.StartEarliest))
		b.expectAtCommit(4, "a", "b", "c", "meanwhile")
		expect.NoError(t, alone.Stop())
	}

	b.journal = nil
	cut := cutreader.Cut{Group: "barrier", Epoch: 1, Topics: []cutreader.TopicOffsets{
		{Name: b.source, Partitions: []cutreader.PartitionOffset{{Offset: 3}}},
	}, CompletedAt: time.Now()}
	rewound := b.start(b.builder().WithStartCut(cut))
	b.expectAtCommit(4, "meanwhile")
	expect.NoError(t, rewound.Stop())
	restarted := b.start(b.builder().WithStartCut(cut))
	b.Write(b.source, recordtest.Event(0, "d"))
	b.expectAtCommit(5, "meanwhile", "d")
	expect.NoError(t, restarted.Stop())

	b.recreateSource()
	b.Write(b.source, recordtest.Events(0, recordtest.IDs("new", 5)...)...)
	c, err := b.builder().WithStartCut(cut).Build()
	expect.NoError(t, err)
	expect.NoError(t, c.Start(t.Context()))
	expect.Eventually(t, "the cut to be refused", func() bool { return c.Stats().State == consumer.StateFailed })
	if err := c.Wait(); !strings.Contains(err.Error(), "recreated") || c.Stats().Received > 0 {
		t.Errorf("it read %d records, and ended with: %v", c.Stats().Received, err)
	}
}

func TestConsumerWaitsForItsDeadLetterTopicAndAcceptsTheIDAgain(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerWaitsForItsDeadLetterTopicAndAcceptsTheIDAgain)
}

func testConsumerWaitsForItsDeadLetterTopicAndAcceptsTheIDAgain(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	// A compacted topic refuses a record without a key.
	dead := newTopic(t, 1, map[string]string{"cleanup.policy": "compact"})
	bad := recordtest.Event(0, "A")
	bad.Value = []byte("bad")
	b.Write(b.source, recordtest.Event(0, "first"), bad, recordtest.Event(0, "last"))
	c := b.start(b.builder().WithRepository(b.repository()).WithDeadLetter(dead, 1))
	expect.Eventually(t, "the dead letter to be refused", func() bool { return c.Stats().Retrying == 1 })
	b.expectAtCommit(1, "first")

	_, err := admin(t).IncrementalAlterConfigs(t.Context(), []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: dead,
		Config: []kafka.ConfigEntry{{Name: "cleanup.policy", Value: "delete", IncrementalOperation: kafka.AlterConfigOpTypeSet}}}})
	expect.NoError(t, err)
	b.Write(b.source, recordtest.Event(0, "A"))
	b.expectAtCommit(4, "first", "last", "A")
	if letters := b.Read(dead, 0); len(letters) != 1 || string(letters[0].Value) != "bad" {
		t.Errorf("the dead letters are %v", letters)
	}
}

func TestConsumerCommitsOnRevocationInEachGroupProtocol(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerCommitsOnRevocationInEachGroupProtocol)
}

// Without a repository or timely commits, only the commit on revocation prevents repeats.
func testConsumerCommitsOnRevocationInEachGroupProtocol(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]kafka.ConfigMap{
		"eager":       {"heartbeat.interval.ms": 100},
		"cooperative": {"heartbeat.interval.ms": 100, "partition.assignment.strategy": "cooperative-sticky"},
		"consumer":    {"group.protocol": "consumer"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newGroupBed(t, 2)
			settings["bootstrap.servers"] = b.Config()["bootstrap.servers"]
			member := func() *consumer.Consumer {
				return b.start(b.builder().WithBaseConfig(settings).WithCommitMode(consumer.CommitPeriodic).WithCommitInterval(time.Hour))
			}
			first := member()
			b.Write(b.source, recordtest.Event(0, "a"), recordtest.Event(1, "b"))
			expect.Eventually(t, "the first records", func() bool { return len(b.handled()) == 2 })
			second := member()
			expect.Eventually(t, "a partition to move", func() bool { return second.Stats().Partitions == 1 })
			b.Write(b.source, recordtest.Event(0, "c"), recordtest.Event(1, "d"))
			expect.Eventually(t, "the last records", func() bool { return slices.Contains(b.handled(), "c") && slices.Contains(b.handled(), "d") })
			expect.NoError(t, errors.Join(first.Stop(), second.Stop()))
			if got := b.handled(); len(got) != 4 {
				t.Errorf("handled %q", got)
			}
		})
	}
}

func TestConsumerThatIsFencedEndsWithAnError(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerThatIsFencedEndsWithAnError)
}

func testConsumerThatIsFencedEndsWithAnError(t *testing.T) {
	t.Parallel()
	b := newGroupBed(t, 1)
	config := b.Config()
	config["group.instance.id"], config["heartbeat.interval.ms"] = "twin", 100
	fenced := b.start(b.builder().WithBaseConfig(config))
	b.start(b.builder().WithBaseConfig(config))
	expect.Eventually(t, "the fenced member to end", func() bool { return fenced.Stats().State == consumer.StateFailed })
	if err := fenced.Wait(); !strings.Contains(strings.ToLower(err.Error()), "fenced") {
		t.Errorf("it ended with: %v", err)
	}
}

func TestConsumerStopsWhileTheBrokerIsFrozen(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerStopsWhileTheBrokerIsFrozen)
}

func testConsumerStopsWhileTheBrokerIsFrozen(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, testbed.Options{})
	b := &groupBed{Client: recordtest.New(t, cluster.Brokers()), t: t, source: "source", group: "group"}
	expect.NoError(t, testbed.CreateTopic(t.Context(), adminOf(t, cluster.Brokers()), b.source, 1, nil))
	b.Write(b.source, recordtest.Event(0, "a"))
	c := b.start(b.builder().WithCommitMode(consumer.CommitPeriodic).WithCommitInterval(time.Hour))
	expect.Eventually(t, "the record", func() bool { return c.Stats().Handled == 1 })
	expect.NoError(t, cluster.Nodes()[0].Freeze())
	go func() { _ = c.Stop() }() // the second call gives the result
	expect.Eventually(t, "the stop", func() bool { return c.Stats().State == consumer.StateFailed })
	if err := c.Stop(); !strings.Contains(err.Error(), "commit offsets") {
		t.Errorf("Stop does not say that the commit failed: %v", err)
	}
	expect.NoError(t, cluster.Nodes()[0].Thaw())
}
