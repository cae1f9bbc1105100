//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/deadletter"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/testing/relaytest"
	"github.com/seenlog/seenlog/relay"
)

func newRelayJob(t *testing.T, partitions int32) *relaytest.Job {
	t.Helper()
	t.Parallel()
	return relaytest.New(t, brokers(t), partitions)
}

// watchful is a replica that soon sees a change of the topics.
func watchful(j *relaytest.Job) relay.Config {
	cfg := j.Config()
	cfg.RefreshInterval = 300 * time.Millisecond
	return cfg
}

// tellShard writes a change about an ID, as a tool does.
func tellShard(j *relaytest.Job, id string, change record.Change) {
	fingerprint := record.FingerprintOf(id)
	j.Produce(&kgo.Record{
		Topic: j.Topic, Partition: record.ShardOf(&fingerprint, int32(len(j.Ends(j.Topic)))), Value: change.Value(),
		Headers: []kgo.RecordHeader{{Key: record.HeaderName, Value: record.RelayHeader()}},
	})
}

func TestRelayCatchesCopiesInAnyPartitionAlsoAnAddedOne(t *testing.T) {
	j := newRelayJob(t, 2)
	j.Write(0, "a b a/again ?x c")
	cfg := watchful(j)
	cfg.Shards = 0
	replica := j.Start(cfg)
	j.Expect("a b ?x c", "")
	j.Write(1, "b/other-key d ?x a/other-key e")
	j.Expect("a b ?x c", "d ?x e")

	_, err := j.Admin.UpdatePartitions(t.Context(), 3, j.From)
	j.Must(err)
	j.Eventually("the new partition", func() bool { return len(j.Ends(j.From)) == 3 })
	j.Produce(relaytest.Records(j.From, 0, "e/moved")...)
	j.Must(j.Connect().ProduceSync(t.Context(), relaytest.Records(j.From, 2, "a/moved f d/moved")...).FirstErr())
	j.Expect("a b ?x c", "d ?x e", "f")
	if s := replica.Stats(); s.Copied != 8 || s.Duplicates != 6 || s.WithoutID != 2 || s.Faults != 0 || s.Lag != 0 || s.DuplicateAges.Within[time.Hour] != 6 {
		t.Errorf("the stats are %+v", s)
	}

	// A removal lets the next copy pass, and a seed stops the first.
	tellShard(j, "a", record.Removals{record.FingerprintOf("a")})
	tellShard(j, "g", record.Seeds{Seen: uint32(time.Now().Unix()), IDs: []record.Fingerprint{record.FingerprintOf("g")}})
	j.Write(1, "a/removed a g h")
	j.Expect("a b ?x c", "d ?x e a/removed h", "f")

	// A replica without the state directory finds the same, and a partition that was added meanwhile.
	replica.Stop()
	j.Write(0, "a b c d e f g h i")
	_, err = j.Admin.UpdatePartitions(t.Context(), 4, j.From)
	j.Must(err)
	j.Eventually("the new partition", func() bool { return len(j.Ends(j.From)) == 4 })
	j.Must(j.Connect().ProduceSync(t.Context(), relaytest.Records(j.From, 3, "a k")...).FirstErr())
	j.Start(j.Config())
	j.Expect("a b ?x c i", "d ?x e a/removed h", "f", "k")
}

func TestRelayMergesSourcesFromATimeAndKeepsTheirDuplicates(t *testing.T) {
	j := newRelayJob(t, 1)
	other, cfg := j.From+"-2", j.Config()
	j.Create(other, 2)
	cfg.From, cfg.Since, cfg.Duplicates = append(cfg.From, other), time.Now().Add(-time.Minute), j.To+"-duplicates"
	old := relaytest.Records(j.From, 0, "old")
	old[0].Timestamp = time.Now().Add(-time.Hour)
	j.Produce(old...)
	j.Write(0, "a b")
	j.Start(cfg)
	j.Expect("a b", "")
	j.Produce(relaytest.Records(other, 1, "b/2 c old")...)
	j.AwaitCommits(other)
	j.Expect("a b", "c old")

	dropped := slices.Concat(j.Read(cfg.Duplicates)...)
	if len(dropped) != 1 || string(dropped[0].Value) != "b/2" {
		t.Fatalf("the duplicates are %v", dropped)
	}
	if failure, _ := deadletter.Parse(dropped[0].Headers); failure.Source != (deadletter.Position{Topic: other, Partition: 1, Offset: 0}) {
		t.Errorf("the duplicate says %+v", failure)
	}
}

func TestRelayObservesAndThenDrops(t *testing.T) {
	j := newRelayJob(t, 1)
	cfg := j.Config()
	cfg.Observe = true
	j.Write(0, "a a b")
	replica := j.Start(cfg)
	j.Expect("a a b")
	if s := replica.Stats(); s.Copied != 3 || s.Duplicates != 1 {
		t.Errorf("the stats are %+v", s)
	}
	replica.Stop()
	cfg.Observe = false
	j.Write(0, "b c")
	j.Start(cfg)
	j.Expect("a a b c")
}

func TestRelayTransformsFirstCopiesAndRemembersThoseItDrops(t *testing.T) {
	j := newRelayJob(t, 2)
	cfg := j.Config()
	broken := errors.New("broken")
	cfg.Transform = func(_ context.Context, r *relay.Record) (bool, error) {
		word := string(r.Value)
		if word == "bad" {
			return false, broken
		}
		r.Value, r.Partition = []byte(strings.ToUpper(word)), 0
		return !strings.HasSuffix(word, "/drop"), nil
	}
	j.Write(1, "a b/drop c")
	replica := j.Start(cfg)
	j.Expect("", "A C")
	j.Write(0, "b a d")
	j.Expect("D", "A C")
	if s := replica.Stats(); s.Filtered != 1 || s.Duplicates != 2 {
		t.Errorf("the stats are %+v", s)
	}
	j.Write(1, "e bad f")
	if err := replica.ExpectFailure("partition 1 offset 4"); !errors.Is(err, broken) {
		t.Errorf("the relay ended with %v", err)
	}

	// The operator skips that record. What had won before it is copied all the same, and its own ID is free again.
	j.Reset(1, 5)
	j.Start(cfg)
	j.Expect("D", "A C E F")
	j.Write(0, "e bad/mended")
	j.Expect("D BAD/MENDED", "A C E F")
}

func TestRelayFollowsResetsOfItsOffsets(t *testing.T) {
	j := newRelayJob(t, 1)
	cfg := j.Config()
	j.Write(0, "a b c")
	replica := j.Start(cfg)
	j.Expect("a b c")
	replica.Stop()

	// Going back copies only what was removed.
	tellShard(j, "b", record.Removals{record.FingerprintOf("b")})
	j.Reset(0, 0)
	replica = j.Start(cfg)
	j.Expect("a b c b")
	replica.Stop()

	j.Write(0, "d e f")
	j.Reset(0, 5)
	replica = j.Start(cfg)
	j.Expect("a b c b f")
	replica.Stop()

	// Without its offsets, as when Kafka has dropped those of an idle group, it goes on where it was.
	j.Eventually("the group's deletion", func() bool {
		_, err := j.Admin.DeleteGroup(t.Context(), j.Group)
		return err == nil
	})
	j.Write(0, "?x d")
	j.Start(cfg)
	j.Expect("a b c b f ?x d")
}

func TestRelayForgetsAnIDAfterItsTTL(t *testing.T) {
	j := newRelayJob(t, 1)
	cfg := j.Config()
	cfg.TTL = time.Second
	j.Write(0, "a")
	replica := j.Start(cfg)
	j.Expect("a")
	j.Eventually("the ID to expire", func() bool {
		j.Write(0, "a") // a duplicate does not renew it
		return replica.Stats().Copied > 1
	})
}

func TestRelayExpiresByHowFarItHasRead(t *testing.T) {
	j := newRelayJob(t, 1)
	cfg := j.Config()
	cfg.TTL = 4 * time.Second // the duplicate must be written within it, even on a busy machine
	replica := j.Start(cfg)
	j.Write(0, "a") // so that the start takes none of that time
	j.Expect("a")
	j.Write(0, "b")
	j.Expect("a b")
	replica.Stop()
	j.Write(0, "b/while-stopped")
	time.Sleep(4 * cfg.TTL) // the passing of time is what is tested
	cfg.StateDir = t.TempDir()
	j.Start(cfg)
	j.Expect("a b")
}

func TestRelayMovesShardsWarmAndKeepsAStandby(t *testing.T) {
	j := newRelayJob(t, 4)
	var want [4][]string
	round := 0
	write := func() {
		round++
		for p := range want {
			id := fmt.Sprint(round, "-", p)
			want[p] = append(want[p], id)
			if round > 1 {
				id += fmt.Sprint(" ", round-1, "-", (p+1)%4, "/again")
			}
			j.Write(int32(p), id)
		}
		j.Expect(strings.Join(want[0], " "), strings.Join(want[1], " "), strings.Join(want[2], " "), strings.Join(want[3], " "))
	}
	first := j.Start(j.Config())
	write()
	second := j.Start(j.Config())
	for _, replica := range []*relaytest.Replica{first, second} {
		replica.AwaitStats("an even share", func(s relay.Stats) bool {
			return s.State == relay.StateRunning && s.Partitions == 2 && s.Shards == 1 && s.Standbys == 1
		})
	}
	write()
	second.Stop()
	first.AwaitStats("all the work", func(s relay.Stats) bool { return s.Partitions == 4 && s.Shards == 2 })
	write()
	if faults := first.Stats().Faults + second.Stats().Faults; faults > 0 {
		t.Errorf("the moves caused %d faults", faults)
	}
}
