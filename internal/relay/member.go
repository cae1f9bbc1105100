package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/pause"
)

const (
	// farewellTimeout bounds a request that only spares the other replicas a wait.
	farewellTimeout = 3 * time.Second
	// mostFencings in quick succession stop the relay.
	mostFencings = 3
)

// member is the replica's place in its group. Its client reads no records, so its heartbeats go on however
// long a restore takes. Work goes on while the group rebalances, and while its coordinator is away.
type member struct {
	relay      *Relay
	assignment latest[assignment]
	client     atomic.Pointer[kgo.Client]
	leaving    atomic.Bool
	requests   atomic.Int64 // for another balance
}

// run is a member until ctx ends or a fault is final.
//
// Being fenced once proves no twin: a coordinator that is replaced may have given out a member ID that
// its successor never learns. Two relays with one instance ID fence each other in turn, until one stops.
func (m *member) run(ctx context.Context) error {
	go m.followLayout(ctx)
	for fenced := 1; ; fenced++ {
		joined := time.Now()
		err := m.join(ctx)
		if time.Since(joined) > 3*m.relay.cfg.SessionTimeout {
			fenced = 1
		}
		if !errors.Is(err, kerr.FencedInstanceID) || fenced == mostFencings {
			return err
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // it was to stop anyway
		}
		m.relay.cfg.Logger.Warn().Msg("the group has another member under this replica's instance ID; joining anew")
	}
}

// join is one membership, which starts without a member ID.
func (m *member) join(ctx context.Context) error {
	r := m.relay
	connected, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	client, err := r.newClient(connected,
		kgo.ConsumerGroup(r.cfg.Group), kgo.ConsumeTopics(r.cfg.From...), kgo.InstanceID(r.name), kgo.Balancers(balancer{m}),
		kgo.SessionTimeout(r.cfg.SessionTimeout), kgo.HeartbeatInterval(r.cfg.Heartbeat), kgo.DisableAutoCommit())
	if err != nil {
		return err
	}
	m.client.Store(client)
	defer m.leave(client, hangUp)
	for {
		faults := client.PollFetches(ctx).Errors()
		if ctx.Err() != nil {
			return nil // the poll was only cut short
		}
		for _, fault := range faults {
			if err := r.asFinal(fmt.Errorf("join the group %q: %w", r.cfg.Group, fault.Err)); err != nil {
				return err
			}
			r.cfg.Logger.Warn().Err(fault.Err).Msg("lost the place in the group; joining again")
		}
	}
}

// leave hands the work to the others now. A static member would keep it until its session ran out.
func (m *member) leave(client *kgo.Client, hangUp context.CancelFunc) {
	memberID, _ := client.GroupMetadata()
	hangUp() // or Close would wait for a join, which takes over a minute if the coordinator is frozen
	client.Close()
	if memberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group = m.relay.cfg.Group
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: memberID, InstanceID: &m.relay.name}}
	if _, err := request.RequestWith(ctx, m.relay.client); err != nil {
		m.relay.cfg.Logger.Info().Err(err).Msg("cannot leave the group, so the others wait for session.timeout.ms")
	}
}

// followLayout asks for a balance when a source's partition count changes. The client notices only a rise.
func (m *member) followLayout(ctx context.Context) {
	was, changed := m.relay.topics.layout.get()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		var now layout
		now, changed = m.relay.topics.layout.get()
		if !maps.Equal(partitionCounts(was), partitionCounts(now)) {
			m.rebalance()
		}
		was = now
	}
}

func partitionCounts(l layout) map[string]int32 {
	counts := map[string]int32{}
	for name, source := range l.sources {
		counts[name] = source.partitions
	}
	return counts
}

// rebalance tells the group's leader of a change in this replica.
func (m *member) rebalance() {
	m.requests.Add(1)
	if client := m.client.Load(); client != nil {
		client.ForceRebalance()
	}
}

func (m *member) alone() bool { return len(m.assignment.now().Members) <= 1 }

// handOver has the group give this replica's work to the others while it still goes on with it.
func (m *member) handOver(ctx context.Context) {
	m.leaving.Store(true)
	if m.alone() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, m.relay.cfg.Heartbeat+time.Second)
	defer cancel()
	m.rebalance()
	for {
		now, changed := m.assignment.get()
		if len(now.Places) == 0 && len(now.Judges) == 0 {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// confirm returns this replica's member ID once the coordinator agrees that its assignment stands. A replica
// that wakes from a pause would otherwise take its old partitions from their new owners.
func (m *member) confirm(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, m.relay.cfg.Timeout)
	defer cancel()
	for {
		request := kmsg.NewPtrHeartbeatRequest()
		now := m.assignment.now()
		request.Group, request.MemberID, request.Generation, request.InstanceID = m.relay.cfg.Group, now.memberID, now.generation, &m.relay.name
		response, err := request.RequestWith(ctx, m.relay.client)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		// Until the next generation begins, the last one's assignment stands.
		if err == nil || errors.Is(err, kerr.RebalanceInProgress) {
			return now.memberID, nil
		}
		if !pause.For(ctx, 50*time.Millisecond) {
			return "", fmt.Errorf("confirm the place in the group %q: %s", m.relay.cfg.Group, err.Error())
		}
	}
}

// commit sets the group's offsets.
func (m *member) commit(ctx context.Context, offsets map[string][]kmsg.OffsetCommitRequestTopicPartition) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	now := m.assignment.now()
	request.Group, request.MemberID, request.Generation, request.InstanceID = m.relay.cfg.Group, now.memberID, now.generation, &m.relay.name
	for _, topic := range slices.Sorted(maps.Keys(offsets)) {
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: offsets[topic]})
	}
	response, err := request.RequestWith(ctx, m.relay.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if errors.Is(kerr.ErrorForCode(partition.ErrorCode), kerr.FencedInstanceID) { // run decides whether that is final
				return kerr.UnknownMemberID
			}
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
