//go:build integration

package chaos

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/integration/chaos/history"
	"github.com/seenlog/seenlog/integration/testbed"
)

// brokerSession is how long the controller takes to give up on a broker.
const brokerSession = 5 * time.Second

// faultKind is one way to do harm. Its inject returns once the harm is undone.
type faultKind struct {
	name   string
	inject func(*nemesis, *history.Fault)
	// It comes so many times in every so many rounds.
	times, every int
}

func faultKinds() []faultKind {
	return []faultKind{
		{"kill a leader", (*nemesis).killLeader, 1, 1},
		{"freeze a leader", (*nemesis).freezeLeader, 1, 1},
		{"restart a broker", (*nemesis).restartBroker, 1, 2},
		{"add partitions", (*nemesis).addPartitions, 1, 3},
		{"stall a replica's traffic", harming(stalled), 2, 1},
		{"refuse a replica's connections", harming(refused), 2, 1},
		{"drop all replies", harming(deaf), 2, 1},
		{"drop replies to writes", harming(unacknowledged), 2, 1},
		{"kill a replica", (*nemesis).killReplica, 2, 1},
		{"freeze a replica", (*nemesis).freezeReplica, 2, 1},
	}
}

// nemesis injects faults one at a time, so that each has a recovery time of its own.
type nemesis struct {
	t       *testing.T
	dice    *rand.Rand
	cluster *cluster
	topics  topics
	fleet   *fleet
	faults  []history.Fault
}

// plan returns a round's faults in random order. The first round has every kind.
func (n *nemesis) plan(round int, once bool) []faultKind {
	var plan []faultKind
	for _, kind := range faultKinds() {
		for i := range kind.times {
			if round%kind.every == 0 && (i == 0 || !once) {
				plan = append(plan, kind)
			}
		}
	}
	n.dice.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	return plan
}

func (n *nemesis) inject(kind faultKind) {
	clock := n.fleet.clock
	f := history.Fault{Name: kind.name, Start: clock.now()}
	kind.inject(n, &f)
	f.End = clock.now()
	f.Recovered = n.fleet.awaitRecovery(kind.name, f.End)
	n.faults = append(n.faults, f)
	n.t.Logf("%7.2f s: %s (process %d) for %.2f s; recovered in %.2f s; %d calls so far",
		f.Start.Seconds(), f.Name, f.Process, (f.End - f.Start).Seconds(), (f.Recovered - f.End).Seconds(), n.fleet.answered)

	// A second broker fault before this would take the majority away.
	n.fleet.await("the brokers to catch up", n.cluster.inSync)
	time.Sleep(within(n.dice, 100*time.Millisecond, 500*time.Millisecond))
}

// leader picks the leader of a state topic's partition that holds IDs.
func (n *nemesis) leader() *testbed.Node {
	topic, partition := []string{n.topics.Set, n.topics.Leases}[n.dice.IntN(2)], n.dice.IntN(2)
	var leader int32
	n.fleet.await("a leader of "+topic, func() bool {
		leader = -1
		for _, p := range n.cluster.partitions(topic) {
			if int(p.ID) == partition {
				leader = p.Leader
			}
		}
		return leader >= 0
	})
	return n.cluster.Nodes()[leader]
}

func (n *nemesis) killLeader(*history.Fault) {
	check(n.t, n.leader().Restart(n.t.Context()))
}

// freezeLeader lasts until another leads, so that the old one wakes up deposed.
func (n *nemesis) freezeLeader(*history.Fault) {
	node := n.leader()
	check(n.t, node.Freeze())
	time.Sleep(brokerSession + within(n.dice, time.Second, 4*time.Second))
	check(n.t, node.Thaw())
}

func (n *nemesis) restartBroker(*history.Fault) {
	node := n.cluster.Nodes()[n.dice.IntN(brokerCount)]
	check(n.t, node.Stop())
	check(n.t, node.Restart(n.t.Context()))
}

func (n *nemesis) addPartitions(*history.Fault) {
	for _, topic := range n.topics.all() {
		var count int
		n.fleet.await("the partitions of "+topic, func() bool {
			count = len(n.cluster.partitions(topic))
			return count > 0
		})
		wider := []kafka.PartitionsSpecification{{Topic: topic, IncreaseTo: count + 1}}
		if err := must(n.cluster.admin.CreatePartitions(n.t.Context(), wider))(n.t)[0].Error; err.Code() != kafka.ErrNoError {
			n.t.Fatalf("add a partition to %s: %v", topic, err)
		}
	}
}

func (n *nemesis) victim(f *history.Fault, effect history.Effect) *process {
	p := n.fleet.replicas[n.dice.IntN(len(n.fleet.replicas))]
	f.Process, f.Effect = p.spec.Process, effect
	return p
}

// linger lets a fault last, for less or more than a lease term. Now and then it
// outlasts the client's socket timeout and the cache's trust in itself.
func (n *nemesis) linger() {
	if n.dice.IntN(25) == 0 && !testing.Short() {
		time.Sleep(10 * time.Second)
	}
	time.Sleep(within(n.dice, leaseTerm/4, 2*leaseTerm))
}

func harming(h harm) func(*nemesis, *history.Fault) {
	return func(n *nemesis, f *history.Fault) {
		n.cluster.network.set(clientID(n.victim(f, history.Hinders).spec.Process), h)
		n.linger()
		n.fleet.await("the fault to hit some traffic", n.cluster.network.hit)
		n.cluster.network.set("", unharmed)
	}
}

func (n *nemesis) killReplica(f *history.Fault) {
	n.fleet.replace(n.victim(f, history.Kills))
}

func (n *nemesis) freezeReplica(f *history.Fault) {
	p := n.victim(f, history.Freezes).cmd.Process
	check(n.t, testbed.Freeze(p))
	n.linger()
	check(n.t, p.Signal(syscall.SIGCONT))
}
