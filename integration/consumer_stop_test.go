//go:build integration

package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

var groupProtocols = [][2]string{
	{"partition.assignment.strategy", "range"}, {"partition.assignment.strategy", "cooperative-sticky"}, {"group.protocol", "consumer"},
}

func TestConsumersThatStopUnderABacklogRepeatNothing(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumersThatStopUnderABacklogRepeatNothing)
}

// Members join and stop under a backlog, so that stops meet rebalances. Without a repository, only the
// last commits stand between that and a repeat.
func testConsumersThatStopUnderABacklogRepeatNothing(t *testing.T) {
	t.Parallel()
	var runs sync.WaitGroup
	for _, protocol := range groupProtocols {
		for _, concurrency := range []int{0, 8} {
			for _, deduplicates := range []bool{false, true} {
				runs.Go(func() {
					t.Run(fmt.Sprintf("%s, concurrency %d, repository %v", protocol[1], concurrency, deduplicates), func(t *testing.T) {
						stopUnderABacklog(t, protocol, concurrency, deduplicates)
					})
				})
			}
		}
	}
	runs.Wait()
}

func stopUnderABacklog(t *testing.T, protocol [2]string, concurrency int, deduplicates bool) {
	const partitions, events = 4, 1200
	b := newGroupBed(t, partitions)
	ids := recordtest.IDs("e", events)
	records := recordtest.Events(0, ids...)
	for i, record := range records {
		record.TopicPartition.Partition, record.Key = int32(i%partitions), fmt.Append(nil, min(i/partitions%10, 4))
	}
	b.Write(b.source, records...)
	config, rounds := b.Config(), 1 // where the broker sets the heartbeat, a round takes 10 s
	if config[protocol[0]] = protocol[1]; protocol[0] != "group.protocol" {
		config["heartbeat.interval.ms"], config["session.timeout.ms"], rounds = 100, 6000, 3
	}
	hurry := make(chan struct{})
	builder := b.builder().WithBaseConfig(config).WithTarget(b.journaling(func(context.Context) {
		select {
		case <-hurry:
		case <-time.After(rand.N(400 * time.Millisecond)):
		}
	}))
	if concurrency > 0 {
		builder.WithConcurrency(concurrency).WithMemoryLimit(400 << 10) // which also pauses partitions that have delivered nothing
	}
	if deduplicates {
		builder.WithRepository(b.repository())
	}
	work := func() {
		before := len(b.handled())
		expect.Eventually(t, "some work", func() bool { return len(b.handled()) >= min(events, before+4) })
	}
	for range rounds {
		first, second := b.start(builder), b.start(builder)
		work()
		third, err := builder.Build()
		expect.NoError(t, err)
		if rounds > 1 { // one that stops in mid-join can hold up the group for a session
			expect.NoError(t, third.Start(t.Context()))
		}
		var stops sync.WaitGroup
		for _, c := range []*consumer.Consumer{first, second, third} {
			stops.Go(func() {
				time.Sleep(rand.N(300 * time.Millisecond))
				if err := c.Stop(); err != nil {
					t.Error(err)
				}
			})
		}
		stops.Wait()
	}
	close(hurry)
	b.start(builder)
	for partition := range partitions {
		expect.Eventually(t, "the last commit", func() bool { return b.Committed(b.group, b.source, partition) == events/partitions })
	}
	if got := slices.Sorted(slices.Values(b.handled())); !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		t.Errorf("%d calls for %d events, of which %d were handled", len(got), events, len(slices.Compact(got)))
	}
	last := map[string]int{}
	for _, id := range b.handled() {
		i := slices.Index(ids, id)
		lane := fmt.Sprintf("%d %s", records[i].TopicPartition.Partition, records[i].Key)
		if i < last[lane] {
			t.Fatalf("%s was handled after %s, which has its key", id, ids[last[lane]])
		}
		last[lane] = i
	}
}

func TestConsumerThatStopsInASlowRebalanceCommitsItsWork(t *testing.T) {
	t.Parallel()
	onEachClient(t, testConsumerThatStopsInASlowRebalanceCommitsItsWork)
}

// A cooperative member works on while it waits to rejoin, and librdkafka's commits wait behind that request.
func testConsumerThatStopsInASlowRebalanceCommitsItsWork(t *testing.T) {
	t.Parallel()
	const strategy = "cooperative-sticky"
	b := newGroupBed(t, 1)
	config, finish := b.Config(), make(chan struct{})
	config["partition.assignment.strategy"], config["heartbeat.interval.ms"] = strategy, 100
	builder := b.builder().WithBaseConfig(config).WithTarget(b.journaling(func(context.Context) { <-finish }))
	first := b.start(builder)
	b.Write(b.source, recordtest.Event(0, "slow"))
	expect.Eventually(t, "the call", func() bool { return b.begun.Load() == 1 })

	// The next rebalance waits a session for a member that is given an ID and never comes back.
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers(t)...))
	expect.NoError(t, err)
	defer client.Close()
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = b.group, 11_000, 11_000
	join.ProtocolType, join.Protocols = "consumer", []kmsg.JoinGroupRequestProtocol{{Name: strategy}}
	if answer, err := join.RequestWith(t.Context(), client); err != nil || answer.ErrorCode != kerr.MemberIDRequired.Code {
		t.Fatalf("the join got %+v, %v", answer, err)
	}
	second, err := builder.Build()
	expect.NoError(t, err)
	expect.NoError(t, second.Start(context.Background()))
	expect.Eventually(t, "a rebalance", func() bool {
		groups, err := kadm.NewClient(client).DescribeGroups(t.Context(), b.group)
		return err == nil && len(groups[b.group].Members) == 2
	})
	time.Sleep(time.Second) // nothing shows that the first has heard of it

	close(finish)
	expect.NoError(t, first.Stop())
	b.Write(b.source, recordtest.Event(0, "next"))
	b.expectAtCommit(2, "slow", "next")
	expect.NoError(t, second.Stop())
}
