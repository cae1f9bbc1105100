//go:build integration

package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/pause"
)

const (
	tornWarning    = "Kafka both committed and aborted"
	transactionLog = "__transaction_state"
	fetchWait      = 200 * time.Millisecond // of a follower
)

// A coordinator that is started again while its old session lasts takes itself for the leader, and carries out
// the commits in its log, whether or not they were replicated. Its successor may know nothing of them.
func TestACoordinatorCrashesInACommit(t *testing.T) {
	dir, g := keptFolder(t), &gate{t: t}
	binary := must(testbed.BuildCLI(t.Context(), dir, false))(t)
	c := startCluster(t, dir, testbed.Options{Advertise: g.advertise, Properties: map[string]string{
		"transaction.state.log.num.partitions": "1", "auto.leader.rebalance.enable": "false",
		"replica.fetch.wait.max.ms": fmt.Sprint(fetchWait.Milliseconds()),
		"broker.session.timeout.ms": "20000", // longer than a broker's start, and than the relay's wait for what is in flight
	}})

	t.Run("a replica that is told to stop first completes the commit", func(t *testing.T) {
		x := crashInCommit(t, c, g, "stopped", dir, binary)
		stopped := make(chan error, 1)
		go func() { stopped <- x.fleet.terminate(t.Context(), x.replica) }()
		x.restartAtOnce()
		check(t, <-stopped)
		x.expectWhole()
	})
	t.Run("a dead replica loses nothing if the broker waits out its session", func(t *testing.T) {
		x := crashInCommit(t, c, g, "waited", dir, binary)
		check(t, errors.Join(x.replica.kill(), x.restartDeposed()))
		x.expectWhole()
	})
	t.Run("otherwise Kafka tears the transaction, and the relay says so", func(t *testing.T) {
		x := crashInCommit(t, c, g, "torn", dir, binary)
		check(t, x.replica.kill())
		x.restartAtOnce()
		if v, _ := x.resume(); v.Flaws[Lost] == 0 || !x.fleet.logged(tornWarning) {
			t.Errorf("want a loss and a warning, got %v; see %s.log", v.Flaws, x.replica.folder)
		}
	})
}

// A crash is a pipeline whose coordinator has died with a commit in its own log and in no other.
// The coordinator led the target, and another broker leads the changelog.
type crash struct {
	*pipeline
	t           *testing.T
	replica     *replica
	coordinator *testbed.Node
	changelog   *kgo.Broker
	committed   int64 // offsets of the changelog, before that commit
}

func crashInCommit(t *testing.T, c *cluster, g *gate, name, dir, binary string) *crash {
	ctx := t.Context()
	client := must(kgo.NewClient(kgo.SeedBrokers(c.Brokers()...)))(t)
	t.Cleanup(client.Close)
	id := findCoordinator(t, client)
	others := []int32{(id + 1) % brokerCount, (id + 2) % brokerCount}
	c.createLedBy(t, name+"-target", id, others[0], others[1])
	c.createLedBy(t, name+"-seen", others[0], others[1], id)

	args := append(relayCommand(binary), "--exactly-once", "-X", millis("transaction.timeout.ms", patience))
	x := &crash{t: t, coordinator: c.Nodes()[id], changelog: client.Broker(int(others[0]))}
	x.pipeline = pipelineToTarget(t, c, name, Stream{Seed: 1, Mode: ByPartition}, &fleet{dir: dir, args: args})
	check(t, errors.Join(x.fleet.join(), x.catchUp(ctx), c.awaitInSync(ctx)))
	x.replica = x.fleet.replicas[0]

	commit := g.hold()
	x.load.send(ctx, 500)
	<-commit.arrived
	x.committed = x.changelogEnd()
	logEnd := func() int64 { return endOffsets(t, client.Broker(int(id)), transactionLog, 1, debuggingReplica) }
	before := logEnd()
	check(t, errors.Join(c.Nodes()[others[0]].Freeze(), c.Nodes()[others[1]].Freeze()))
	pause.For(ctx, 4*fetchWait) // a fetch that still waited would take the commit along
	close(commit.release)
	check(t, await(ctx, "the commit to reach the coordinator's log", func() bool { return logEnd() > before }))
	check(t, errors.Join(x.coordinator.Kill(), c.Nodes()[others[0]].Thaw(), c.Nodes()[others[1]].Thaw()))
	return x
}

// restartAtOnce has the coordinator commit the changelog's part while it is still taken for the leader. It then
// dies once more, or it would race its successor for the target's part.
func (x *crash) restartAtOnce() {
	restarted := make(chan error, 1)
	go func() { restarted <- x.coordinator.Restart(x.t.Context()) }()
	check(x.t, await(x.t.Context(), "the changelog's part of the commit", func() bool { return x.changelogEnd() > x.committed }))
	if leader := x.cluster.leaderOf(x.t, transactionLog); leader != x.coordinator.ID() {
		x.t.Errorf("the commit came only once broker %d had taken over", leader)
	}
	check(x.t, x.coordinator.Kill())
	<-restarted
	check(x.t, x.restartDeposed())
}

func (x *crash) restartDeposed() error {
	return errors.Join(x.cluster.awaitDeposed(x.t.Context(), x.coordinator), x.coordinator.Restart(x.t.Context()))
}

func (x *crash) changelogEnd() int64 {
	return endOffsets(x.t, x.changelog, x.name+"-seen", Partitions, committedReader)
}

// resume starts the replica again, with its folder, and judges the target.
func (x *crash) resume() (Verdict, error) {
	ctx := x.t.Context()
	check(x.t, errors.Join(x.cluster.awaitInSync(ctx), x.fleet.start(x.replica), x.finish(ctx)))
	return x.judge(ctx)
}

func (x *crash) expectWhole() {
	v, err := x.resume()
	check(x.t, errors.Join(err, v.Err()))
	if x.fleet.logged(tornWarning) {
		x.t.Error("the relay reports a torn transaction")
	}
}

// findCoordinator also has Kafka create the transactions' log.
func findCoordinator(t *testing.T, client *kgo.Client) (id int32) {
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey = 1, "any"
	check(t, await(t.Context(), "a coordinator", func() bool {
		response, err := request.RequestWith(t.Context(), client)
		if err != nil || response.ErrorCode != 0 {
			return false
		}
		id = response.NodeID
		return true
	}))
	return id
}

func (c *cluster) leaderOf(t *testing.T, topic string) (id int) {
	check(t, await(t.Context(), "the metadata", func() bool {
		metadata, err := c.admin.GetMetadata(&topic, false, 1000)
		if err == nil {
			id = int(metadata.Topics[topic].Partitions[0].Leader)
		}
		return err == nil
	}))
	return id
}

// createLedBy creates a topic of which the first broker leads every partition.
func (c *cluster) createLedBy(t *testing.T, topic string, brokers ...int32) {
	results := must(c.admin.CreateTopics(t.Context(), []kafka.TopicSpecification{
		{Topic: topic, NumPartitions: Partitions, ReplicaAssignment: slices.Repeat([][]int32{brokers}, Partitions)},
	}))(t)
	if results[0].Error.Code() != kafka.ErrNoError {
		t.Fatal(results[0].Error)
	}
}

// Who asks decides where a partition ends: at its first open transaction, or after what is not yet replicated.
const committedReader, debuggingReplica = -1, -2

// endOffsets adds up the ends of a topic's partitions.
func endOffsets(t *testing.T, leader *kgo.Broker, topic string, partitions, asker int32) (sum int64) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID, request.IsolationLevel, request.Topics = asker, 1, []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, -1
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, p)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, p := range must(request.RequestWith(ctx, leader))(t).Topics[0].Partitions {
		check(t, kerr.ErrorForCode(p.ErrorCode))
		sum += p.Offset
	}
	return sum
}
