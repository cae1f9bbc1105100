//go:build integration

package relay

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/pause"
)

var (
	seedFlag   = flag.Uint64("seed", 0, "seed of the faults and the load; 0 picks one")
	faultsFlag = flag.Int("faults", 50, "the least number of faults in each mode")
	eventsFlag = flag.Int("events", 5_000_000, "the least number of committed source records in each mode")
	rateFlag   = flag.Int("rate", 8000, "source records a second in each mode")
	keepFlag   = flag.Bool("keep", false, "keep the replicas' and the brokers' files even if the run passes")
)

func TestRelayUnderFaults(t *testing.T) {
	seed := cmp.Or(*seedFlag, 1+rand.Uint64N(1<<32))
	t.Logf("-seed %d", seed)
	dir := keptFolder(t)
	static := sync.OnceValues(func() (string, error) { return testbed.BuildCLI(t.Context(), dir, false) })
	go static() //nolint:errcheck // it links while the brokers start; the next call returns its error
	c := startCluster(t, dir, busyBrokers())

	p := plan{faults: *faultsFlag, events: *eventsFlag, rate: *rateFlag, onReplicas: replicaFaults(), onBrokers: brokerFaults()}
	if testing.Short() {
		p = plan{faults: 6, events: 20_000, rate: 2000, onReplicas: p.onReplicas[:5], onBrokers: p.onBrokers[:1]}
	} else {
		t.Run("the checker rejects the at-least-once relay", func(t *testing.T) { testAtLeastOnce(t, c, dir, seed) })
	}
	t.Run("each event comes out once", func(t *testing.T) {
		testExactlyOnce(t, &run{plan: p, t: t, seed: seed, cluster: c}, dir, must(static())(t))
	})
}

func testExactlyOnce(t *testing.T, r *run, dir, binary string) {
	for _, mode := range []Mode{ByPartition, ByID} {
		args := append(relayCommand(binary), "--exactly-once", "--shard-by", string(mode), "-X", millis("transaction.timeout.ms", transactionTimeout))
		r.pipelines = append(r.pipelines, newPipeline(t, r.cluster, "by-"+string(mode), Stream{Seed: r.seed, Mode: mode}, &fleet{dir: dir, args: args}))
	}
	start := time.Now()
	err := forEach(r.pipelines, func(_ int, p *pipeline) error { return p.start(t.Context(), 3, r.rate) })
	if err == nil {
		err = r.play(t.Context())
	}
	if err != nil {
		t.Errorf("the run broke off, so it may end with events that are not copied yet: %v", err)
	}

	rows := make([]string, len(r.pipelines))
	check(t, forEach(r.pipelines, func(i int, p *pipeline) error {
		unfinished := errors.Join(p.finish(t.Context()), p.fleet.killAll())
		v, err := p.judge(t.Context())
		if err == nil && (v.Records == v.IDs || p.load.aborted.Load() == 0) {
			err = errors.New("the source had no duplicates, or no aborted records")
		}
		rows[i] = fmt.Sprintf("|%s|%d|%d|%d|%d|%d|%d|%d|", p.name, r.faultsOf(p), v.Records, p.load.aborted.Load(), v.IDs, v.Copies, v.Flaws[Lost], v.Flaws[Repeated])
		if v.Flaws[Lost] > 0 {
			// A copy that was seen and is gone points at a broker's replica, and one that never came at its transaction.
			err = errors.Join(err, fmt.Errorf("the source has %d IDs, and the reader that followed the run saw %d", v.IDs, p.arrivals()))
		}
		if p.fleet.logged(tornWarning) {
			err = errors.Join(err, errors.New("a replica reports a torn transaction"))
		}
		return errors.Join(unfinished, err, v.Err())
	}))
	fmt.Printf("\n%.1f minutes, with `-seed %d`.\n\n|Mode|Faults|Events|Aborted|IDs|Copies|Lost|Repeated|\n|---|--:|--:|--:|--:|--:|--:|--:|\n%s\n\n%s\n\n",
		time.Since(start).Minutes(), r.seed, strings.Join(rows, "\n"), r.faultTable())
}

// testAtLeastOnce kills the relay without --exactly-once until that shows. The checker must find the repeats, and no loss.
func testAtLeastOnce(t *testing.T, c *cluster, dir string, seed uint64) {
	const mostKills = 20
	args := append(relayCommand(must(testbed.BuildCLI(t.Context(), dir, true))(t)), "--lease-term=2s")
	p := newPipeline(t, c, "at-least-once", Stream{Seed: seed, Mode: ByPartition}, &fleet{dir: dir, args: args, stateless: true})
	check(t, p.start(t.Context(), 1, 1000))
	n, kills := nemesis{p, rand.New(rand.NewPCG(seed, 0))}, 0
	for ; kills < mostKills && !p.repeated(); kills++ {
		// A backlog keeps it busy, so that the kill is likely to fall between a copy and the note of its ID.
		p.load.send(t.Context(), 20_000)
		pause.For(t.Context(), within(n.dice, beat, 4*beat))
		check(t, n.kill(t.Context(), p.fleet.replicas[0]))
		check(t, p.catchUp(t.Context()))
	}
	check(t, p.finish(t.Context()))
	v := must(p.judge(t.Context()))(t)
	if v.Flaws[Repeated] == 0 || v.Flaws[Lost] > 0 {
		t.Errorf("want repeats and no loss after %d kills, got: %v", kills, v.Err())
	}
	t.Logf("%d kills and %d events: %v", kills, v.Records, v.Flaws)
}

func relayCommand(binary string) []string {
	return []string{binary, "relay", "-X", millis("session.timeout.ms", sessionTimeout), "-X", "heartbeat.interval.ms=500"}
}

func millis(property string, d time.Duration) string {
	return fmt.Sprint(property, "=", d.Milliseconds())
}

// forEach works on all pipelines at once.
func forEach(pipelines []*pipeline, work func(int, *pipeline) error) error {
	errs := make([]error, len(pipelines))
	var all sync.WaitGroup
	for i, p := range pipelines {
		all.Go(func() {
			if err := work(i, p); err != nil {
				errs[i] = fmt.Errorf("%s: %w", p.name, err)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

func keptFolder(t *testing.T) string {
	dir := must(os.MkdirTemp("", "seenlog-chaos-relay-"))(t) //nolint:usetesting // it outlives a test that fails
	t.Cleanup(func() {
		if t.Failed() || *keepFlag {
			t.Logf("the replicas' and the brokers' files are in %s", dir)
		} else {
			check(t, os.RemoveAll(dir))
		}
	})
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
