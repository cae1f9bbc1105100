//go:build integration

package integration

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/franz"
	"github.com/seenlog/seenlog/repository"
)

// dirRacerVariable holds a dirRacerSpec, and makes the test binary that replica.
const dirRacerVariable = "SEENLOG_TEST_DIR_RACER"

type dirRacerSpec struct {
	Brokers       []string
	Topic, Dir    string
	Franz, Packed bool
}

type idSpan struct{ From, To int }

// runDirRacer reports what its start replayed, and then answers each span of IDs on its input with its wins.
func runDirRacer(encoded string) {
	var spec dirRacerSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		log.Fatal(err)
	}
	cfg := repository.Config{
		Brokers: spec.Brokers, Topic: spec.Topic, Dir: spec.Dir, Capacity: 1000, Packed: spec.Packed, Partitions: 2,
		Logger: zerolog.New(os.Stderr).Level(zerolog.WarnLevel),
	}
	if spec.Franz {
		cfg.Driver = franz.Driver()
	}
	repo, err := repository.Open(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for err = out.Encode(repo.Stats()); err == nil; {
		var span idSpan
		if in.Decode(&span) != nil {
			return
		}
		ids := make([]string, span.To-span.From)
		for i := range ids {
			ids[i] = "payment-" + strconv.Itoa(span.From+i)
		}
		var won []bool
		if won, err = repo.AddBatch(context.Background(), ids); err == nil {
			err = out.Encode(won)
		}
	}
	log.Fatal(err)
}

type dirRacer struct {
	spec dirRacerSpec
	cmd  *exec.Cmd
	in   *gob.Encoder
	out  *gob.Decoder
	// opened is the stats as Open returned.
	opened repository.Stats
}

func startDirRacer(t *testing.T, spec dirRacerSpec) *dirRacer {
	t.Helper()
	r := &dirRacer{spec: spec, cmd: exec.CommandContext(t.Context(), os.Args[0])}
	encoded, errSpec := json.Marshal(spec)
	r.cmd.Env, r.cmd.Stderr = append(os.Environ(), dirRacerVariable+"="+string(encoded)), os.Stderr
	stdin, errIn := r.cmd.StdinPipe()
	stdout, errOut := r.cmd.StdoutPipe()
	r.in, r.out = gob.NewEncoder(stdin), gob.NewDecoder(stdout)
	for _, err := range []error{errSpec, errIn, errOut, r.cmd.Start()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(r.kill)
	if err := r.out.Decode(&r.opened); err != nil {
		t.Fatalf("a replica did not open: %v", err)
	}
	return r
}

func (r *dirRacer) kill() {
	_ = r.cmd.Process.Kill() // it may have ended
	_ = r.cmd.Wait()
}

func TestThreeReplicasOnDiskRaceThroughKills(t *testing.T) {
	t.Parallel()
	raceOnDisk(t, 60_000, 2000)
}

func TestThreeReplicasOnDiskRaceFor5MillionIDs(t *testing.T) {
	raceOnDisk(t, 5_000_000, 10_000)
}

// raceOnDisk offers each step of IDs to all three at once. Five times one is killed in the middle of
// a step, and once its directory is lost too. A win can die with it unreported, in that step alone.
func raceOnDisk(t *testing.T, ids, step int) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	dice, topic, root := rand.New(rand.NewPCG(seed, 0)), topicName(t), t.TempDir()
	racers := make([]*dirRacer, 3)
	for i := range racers {
		racers[i] = startDirRacer(t, dirRacerSpec{brokers(t), topic, filepath.Join(root, fmt.Sprint(i)), i == 1, i != 2})
	}
	wins, byRacer := make([]int, ids), make([]int, len(racers))
	// offer returns false if the victim, which is -1 for none, died before it answered.
	offer := func(span idSpan, victim int) (allAnswered bool) {
		allAnswered = true
		for _, i := range dice.Perm(len(racers)) {
			if err := racers[i].in.Encode(span); err != nil {
				t.Fatal(err)
			}
		}
		if victim >= 0 {
			time.Sleep(time.Duration(dice.IntN(5000)) * time.Microsecond) // any moment will do
			racers[victim].kill()
		}
		for i, r := range racers {
			var won []bool
			if err := r.out.Decode(&won); err != nil && i != victim {
				t.Fatalf("replica %d at %v: %v", i, span, err)
			}
			for n := range won {
				if won[n] {
					wins[span.From+n]++
					byRacer[i]++
				}
			}
			allAnswered = allAnswered && won != nil
		}
		return allAnswered
	}

	const kills, lostAtKill = 5, 4
	var unreported int
	for from, killed := 0, 0; from < ids; from += step {
		span, victim := idSpan{from, from + step}, -1
		if killed < kills && from >= (killed+1)*ids/(kills+1) {
			victim = killed % len(racers)
			killed++
		}
		allAnswered := offer(span, victim)
		for n := span.From; n < span.To; n++ {
			if wins[n] == 0 && !allAnswered {
				wins[n]++
				unreported++
			}
		}
		if victim < 0 {
			continue
		}
		spec := racers[victim].spec
		if killed == lostAtKill {
			if err := os.RemoveAll(spec.Dir); err != nil {
				t.Fatal(err)
			}
		}
		racers[victim] = startDirRacer(t, spec)
		t.Logf("replica %d opened after %d IDs, and applied %d records", victim, span.To, racers[victim].opened.CacheCounter)
	}
	t.Logf("the replicas won %v, and %d wins died with their replica", byRacer, unreported)

	for from := 0; from < ids; from += step {
		offer(idSpan{from, from + step}, -1)
	}
	if n := slices.IndexFunc(wins, func(count int) bool { return count != 1 }); n >= 0 {
		t.Errorf("ID %d was won %d times", n, wins[n])
	}
}

// Tools go by the replicas' window, which no capacity ends here.
func TestToolsSeeTheWholeWindowOfReplicasOnDisk(t *testing.T) {
	t.Parallel()
	topic, dir := topicName(t), t.TempDir()
	cfg := repository.Config{Brokers: brokers(t), Topic: topic, Dir: dir, Capacity: 10, TTL: time.Hour}
	ids := make([]string, 2000)
	for i := range ids {
		ids[i] = fmt.Sprint("id-", i)
	}
	repo := openReplica(t, cfg)
	if _, err := repo.AddBatch(t.Context(), ids); err != nil {
		t.Fatal(err)
	}
	if err := repo.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := repo.Close(); err != nil {
		t.Fatal(err)
	}
	cfg.Driver = franz.Driver()
	if s := openReplica(t, cfg).Stats(); s.CacheCounter != 0 || s.DirIDs != 2000 {
		t.Errorf("under the other driver, the directory was not taken as it is: %+v", s)
	}

	expectCLI(t, topic, "contains id-0", 0, "seen")
	expectCLI(t, topic, "contains id-0 --capacity 10", 1, "absent")
	expectCLI(t, topic, "contains id-0 --state-dir "+dir, 3, "in use by another replica")
	expectCLI(t, topic, "add id-1", 1, "duplicate")
	expectCLI(t, topic, "why id-2", 0, "is dropped")
	expectCLI(t, topic, "stats", 0, "IDs on disk      2000")
	expectCLI(t, topic, "export", 0, "exported 2000 IDs")
	expectCLI(t, topic, "export --capacity 10", 3, "more IDs than the 10 that this command holds")
	expectCLI(t, topic, "doctor", 0, "it holds 2000 IDs")
	if left, err := filepath.Glob(filepath.Join(cacheHome(t), "seenlog", "*temporary*")); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
