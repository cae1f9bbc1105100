//go:build integration

package chaos

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
)

var seedFlag = flag.Uint64("seed", 0, "seed of the faults and the load; 0 picks one")

const (
	// The full run goes on until it has both, and fails if that takes too long.
	fullFaults = 100
	fullCalls  = 1_000_000
	fullLimit  = 25 * time.Minute

	checkLimit = 20 * time.Second // for one ID
)

func TestFaults(t *testing.T) {
	seed := *seedFlag
	if seed == 0 {
		seed = 1 + rand.Uint64N(1<<32)
	}
	t.Logf("-seed %d", seed)
	c := startCluster(t)
	spec := func(t *testing.T, prefix string) replicaSpec {
		return replicaSpec{Brokers: c.Brokers(), Topics: c.createTopics(t, prefix), Seed: seed, Clock: newClock()}
	}
	t.Run("a cache alone is rejected", func(t *testing.T) { testCacheOnly(t, spec(t, "cache")) })
	t.Run("the promises hold", func(t *testing.T) { testPromises(t, c, spec(t, "seenlog")) })
}

// testCacheOnly shows that the checkers can fail. It needs no fault to.
func testCacheOnly(t *testing.T, spec replicaSpec) {
	spec.CacheOnly = true
	f := startFleet(t, spec)
	f.await("calls", func() bool { return f.answered >= 10_000 })
	f.stop()

	set := history.CheckSet(f.events, checkLimit)
	jobs := history.CheckLeases(f.events, f.acknowledgedJobs(), nil, leaseTerm)
	t.Logf("%d of %d IDs are not linearizable; %d of %d jobs were repeated", len(set.Illegal), set.IDs, len(jobs.Unexplained), jobs.IDs)
	if len(set.Illegal) == 0 || len(jobs.Unexplained) == 0 {
		t.Error("a checker accepted a repository that decides from its cache")
	}
}

func testPromises(t *testing.T, c *cluster, spec replicaSpec) {
	f := startFleet(t, spec)
	finishEvents := c.publishEvents(t, spec.Topics.Events)
	f.awaitRecovery("their start", 0)
	f.await("the consumers to start", func() bool { return f.worked[firstEvent] })

	n := &nemesis{t: t, dice: rand.New(rand.NewPCG(spec.Seed, 0)), cluster: c, topics: spec.Topics, fleet: f}
	n.run()
	for _, topic := range []string{spec.Topics.Set, spec.Topics.Leases} {
		f.await("compaction of "+topic, func() bool { return c.compacted(t, topic) || !sleep(t.Context(), time.Second) })
	}

	events, jobs := finishEvents(), jobsDueBy(f.clock.now())
	unworked := slices.Clone(events)
	f.await("every event to be handled (else one is lost)", func() bool {
		unworked = slices.DeleteFunc(unworked, func(key uint32) bool { return f.worked[key] })
		return len(unworked) == 0
	})
	f.await("every job to be acknowledged", func() bool { return len(f.acknowledgedJobs()) >= int(jobs) })
	f.stop()

	t.Logf("%d faults in %v\n%s", len(n.faults), f.clock.now().Round(time.Second), recoveryTable(f.events, n.faults))
	judgeSet(t, history.CheckSet(f.events, checkLimit))
	judgeLeases(t, "Do", history.CheckLeases(f.events, f.acknowledgedJobs(), n.faults, leaseTerm))
	judgeLeases(t, "consumer", history.CheckLeases(f.events, events, n.faults, leaseTerm))
}

// run injects each kind of fault once with -short, and else rounds of them.
func (n *nemesis) run() {
	for round := 0; round == 0 || !testing.Short(); round++ {
		for _, kind := range n.plan(round, testing.Short()) {
			if len(n.faults) >= fullFaults && n.fleet.answered >= fullCalls {
				return
			}
			if n.fleet.clock.now() > fullLimit {
				n.t.Errorf("only %d faults and %d calls in %v", len(n.faults), n.fleet.answered, fullLimit)
				return
			}
			n.inject(kind)
		}
	}
}

// acknowledgedJobs returns the jobs before the first that some replica has not acknowledged.
func (f *fleet) acknowledgedJobs() []uint32 {
	end := uint32(firstEvent)
	for _, p := range f.replicas {
		end = min(end, slices.Min(p.nextJob[:]))
	}
	jobs := make([]uint32, end)
	for key := range end {
		jobs[key] = key
	}
	return jobs
}

func judgeSet(t *testing.T, v history.SetVerdict) {
	t.Logf("Add, Remove, Contains: %d answered, %d of unknown outcome, %d failed; %d IDs with up to %d calls; %d gaps, %d rebuilds",
		v.Answered, v.Unknown, v.Failed, v.IDs, v.Longest, v.Gaps, v.Rebuilds)
	if v.Unknown == 0 {
		t.Error("no call had an unknown outcome, so the run shows little")
	}
	condemn(t, "are not linearizable", v.Illegal)
	condemn(t, "were too much for the checker", v.Undecided)
}

func judgeLeases(t *testing.T, user string, v history.LeaseVerdict) {
	t.Logf("%s: %d IDs, %d answers, %d runs; repeats: %v", user, v.IDs, v.Answers, v.Runs, v.Repeats)
	condemn(t, "were lost by "+user, v.Lost)
	condemn(t, "were repeated by "+user+" with no fault to explain it", v.Unexplained)
}

// condemn fails the test for any histories, and shows the shortest few.
func condemn(t *testing.T, offence string, histories []string) {
	slices.SortStableFunc(histories, func(a, b string) int { return len(a) - len(b) })
	for _, shown := range histories[:min(len(histories), 5)] {
		t.Errorf("%d IDs %s, such as %s", len(histories), offence, shown)
	}
}
