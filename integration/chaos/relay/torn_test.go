//go:build integration

package relay

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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

	// First, while every broker coordinates some groups.
	t.Run("the relay reports a tear that committed the offsets alone", func(t *testing.T) {
		x := crashInCommit(t, c, g, offsetsAlone, dir, binary)
		check(t, x.replica.kill())
		x.restartAtOnce()
		x.expectTorn()
	})
	t.Run("the relay reports a tear that committed the changelog", func(t *testing.T) {
		x := crashInCommit(t, c, g, "torn", dir, binary)
		check(t, x.replica.kill())
		x.restartAtOnce()
		x.expectTorn()
	})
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
		check(t, errors.Join(x.replica.kill(), c.restartDeposed(t.Context(), x.coordinator)))
		x.expectWhole()
	})
}

// A crash is a pipeline whose coordinator has died with a commit in its own log and in no other.
// The coordinator led the target. It led the changelog too in the pipeline offsetsAlone, and in no other.
type crash struct {
	*pipeline
	t           *testing.T
	replica     *replica
	coordinator *testbed.Node
	// progress grows when the other brokers are told to commit.
	progress func() int64
	before   int64
}

const offsetsAlone = "offsets"

func crashInCommit(t *testing.T, c *cluster, g *gate, name, dir, binary string) *crash {
	ctx := t.Context()
	client := must(kgo.NewClient(kgo.SeedBrokers(c.Brokers()...)))(t)
	t.Cleanup(client.Close)
	id := findCoordinator(t, client, ofTransactions, "any")
	others := []int32{(id + 1) % brokerCount, (id + 2) % brokerCount}
	x := &crash{t: t, coordinator: c.Nodes()[id]}
	if name == offsetsAlone {
		for findCoordinator(t, client, ofGroup, name) == id {
			name += "1"
		}
		c.createLedBy(t, name+"-seen", id, others[0], others[1])
		x.progress = func() int64 { return groupOffsets(t, client, name) }
	} else {
		c.createLedBy(t, name+"-seen", others[0], others[1], id)
		x.progress = func() int64 {
			return endOffsets(t, client.Broker(int(others[0])), name+"-seen", Partitions, committedReader)
		}
	}
	c.createLedBy(t, name+"-target", id, others[0], others[1])

	args := append(relayCommand(binary), "--exactly-once", "-X", millis("transaction.timeout.ms", patience))
	x.pipeline = pipelineToTarget(t, c, name, Stream{Seed: 1, Mode: ByPartition}, &fleet{dir: dir, args: args})
	check(t, errors.Join(x.fleet.join(), x.catchUp(ctx), c.awaitInSync(ctx)))
	x.replica = x.fleet.replicas[0]

	// The next commit must be of new events.
	check(t, x.fleet.await(ctx, "the last duplicates", func() bool { return groupOffsets(t, client, name) == int64(x.load.serials.Load()) }))
	commit := g.hold()
	x.load.send(ctx, 500)
	check(t, x.fleet.await(ctx, "a commit", commit.arrived.Load))
	x.before = x.progress()
	logEnd := func() int64 { return endOffsets(t, client.Broker(int(id)), transactionLog, 1, debuggingReplica) }
	before := logEnd()
	check(t, errors.Join(c.Nodes()[others[0]].Freeze(), c.Nodes()[others[1]].Freeze()))
	pause.For(ctx, 4*fetchWait) // a fetch that still waited would take the commit along
	close(commit.release)
	check(t, await(ctx, "the commit to reach the coordinator's log", func() bool { return logEnd() > before }))
	check(t, errors.Join(x.coordinator.Kill(), c.Nodes()[others[0]].Thaw(), c.Nodes()[others[1]].Thaw()))
	return x
}

// restartAtOnce has the coordinator commit the other brokers' part while it is still taken for the leader. It then
// dies once more, or it would race its successor for the target's part.
func (x *crash) restartAtOnce() {
	restarted := make(chan error, 1)
	go func() { restarted <- x.coordinator.Restart(x.t.Context()) }()
	check(x.t, await(x.t.Context(), "a part of the commit", func() bool { return x.progress() > x.before }))
	if leader := x.cluster.leaderOf(x.t, transactionLog); leader != x.coordinator.ID() {
		x.t.Errorf("the commit came only once broker %d had taken over", leader)
	}
	check(x.t, x.coordinator.Kill())
	<-restarted
	check(x.t, x.cluster.restartDeposed(x.t.Context(), x.coordinator))
}

// resume starts the replica again, with its folder, and judges the target.
func (x *crash) resume() Verdict {
	ctx := x.t.Context()
	check(x.t, errors.Join(x.cluster.awaitInSync(ctx), x.fleet.start(x.replica), x.finish(ctx)))
	return must(x.judge(ctx))(x.t)
}

func (x *crash) expectWhole() {
	check(x.t, x.resume().Err())
	if x.fleet.logged(tornWarning) {
		x.t.Error("the relay reports a torn transaction")
	}
}

func (x *crash) expectTorn() {
	if v := x.resume(); v.Flaws[Lost] == 0 || !x.fleet.logged(tornWarning) {
		x.t.Errorf("want a loss and a warning, got %v; see %s.log", v.Flaws, x.replica.folder)
	}
}
