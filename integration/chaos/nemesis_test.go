//go:build integration

package chaos

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
)

// episode is one fault, or two that overlap, and the recovery from them.
type episode struct {
	name   string
	faults []fault
	// oneVictim aims its faults at one replica, instead of one each.
	oneVictim bool
	// short puts it in the short run, and once keeps it out of all rounds but the first.
	short, once bool
}

func episodes() []episode {
	return []episode{
		{name: "Kill a leader", faults: []fault{killLeader}},
		{name: "Freeze a leader until it is deposed", faults: []fault{freezeLeader}},
		{name: "Stall a replica's traffic", faults: []fault{harming(stalled)}},
		{name: "Refuse a replica's connections", faults: []fault{harming(refused)}},
		{name: "Drop all replies to a replica", faults: []fault{harming(deaf)}},
		{name: "Drop the replies to its writes", faults: []fault{harming(unacknowledged)}},
		{name: "Drop the replies to its reads", faults: []fault{harming(blind)}},
		{name: "Kill a replica", faults: []fault{killReplica}},
		{name: "Freeze a replica", faults: []fault{freezeReplica}},
		{name: "Freeze every broker for 8 s", faults: []fault{freezeCluster}, short: true},
		{name: "Refuse every replica for 35 s", faults: []fault{cutOffCluster}, once: true},

		{name: "Kill a leader, and drop replies to writes", faults: []fault{killLeader, harming(unacknowledged)}, short: true},
		{name: "Replace a replica while a leader is frozen", faults: []fault{killReplica, freezeLeader}, short: true},
		{name: "Restart a broker, and freeze a replica", faults: []fault{restartBroker, freezeReplica}},
		{name: "Add partitions while a replica is refused", faults: []fault{harming(refused), addPartitions}, short: true, once: true},
		{name: "Stall a replica, then kill it", faults: []fault{harming(stalled), killReplica}, oneVictim: true},
		{name: "Stall one replica, and drop all replies to another", faults: []fault{harming(stalled), harming(deaf)}},
		{name: "Drop one replica's reads, and freeze another", faults: []fault{harming(blind), freezeReplica}, short: true},
	}
}

// nemesis plays episodes one after another, so that each has a recovery time of its own.
type nemesis struct {
	t       *testing.T
	dice    *rand.Rand
	cluster *cluster
	topics  namespace
	fleet   *fleet
	summary *summary
}

// run plays rounds of every episode in random order until a time, or with -short a few once.
func (n *nemesis) run(until time.Duration) {
	for round := 0; round == 0 || !testing.Short(); round++ {
		plan := slices.DeleteFunc(episodes(), func(e episode) bool { return testing.Short() && !e.short || round > 0 && e.once })
		n.dice.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
		for _, e := range plan {
			if round > 0 && n.fleet.clock.now() > until {
				return
			}
			n.play(e)
		}
	}
}

// play begins each fault in turn, and then undoes them in the same order.
func (n *nemesis) play(e episode) {
	clock, victims := n.fleet.clock, n.dice.Perm(len(n.fleet.replicas))
	first := len(n.summary.Faults)
	var undos []func()
	for i, inject := range e.faults {
		if e.oneVictim {
			i = 0
		}
		f := history.Fault{Name: e.name, Start: clock.now(), End: history.Never, Recovered: history.Never}
		undos = append(undos, inject(n, &f, n.fleet.replicas[victims[i]]))
		n.summary.Faults = append(n.summary.Faults, f)
		n.linger()
	}
	faults := n.summary.Faults[first:]
	for i, undo := range undos {
		undo()
		faults[i].End = clock.now()
	}

	whole := history.Fault{Name: e.name, Start: faults[0].Start, End: clock.now()}
	whole.Recovered = n.fleet.awaitRecovery(e.name, whole.End)
	for i := range faults {
		faults[i].Recovered = whole.Recovered
	}
	n.summary.Episodes = append(n.summary.Episodes, whole)
	n.t.Logf("%7.2f s: %s: %.2f s, and %.2f s to recover; %d calls so far",
		whole.Start.Seconds(), e.name, (whole.End - whole.Start).Seconds(), (whole.Recovered - whole.End).Seconds(), n.fleet.answered)

	// A second broker fault before this would take the majority away.
	n.fleet.await("the brokers to catch up", n.cluster.inSync)
	time.Sleep(within(n.dice, 100*time.Millisecond, 500*time.Millisecond))
}

// linger lets a fault last, for less or more than a lease term. Now and then it
// outlasts the client's socket timeout and the cache's trust in itself.
func (n *nemesis) linger() {
	if n.dice.IntN(25) == 0 && !testing.Short() {
		time.Sleep(10 * time.Second)
	}
	time.Sleep(within(n.dice, leaseTerm/4, 2*leaseTerm))
}
