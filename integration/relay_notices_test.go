//go:build integration

package integration

import (
	"testing"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/relay"
)

func TestRelayRefusesReplicasThatDisagree(t *testing.T) {
	j := newRelayJob(t, 1)
	j.Write(0, "a")
	replica := j.Start(j.Config())
	j.Expect("a")
	with := func(change func(*relay.Config)) relay.Config {
		cfg := j.Config()
		change(&cfg)
		return cfg
	}
	byKey := func(c *relay.Config) { c.ID = eventid.Rule{Parts: []eventid.Part{eventid.FromKey()}} }
	j.Refuse(with(byKey), `were read from header "event_id", and this replica reads key`)
	j.Refuse(with(func(c *relay.Config) { byKey(c); c.AllowRepeats = true }), "still runs")
	j.Refuse(with(func(c *relay.Config) { c.To += "-2" }), "would never get those events")
	j.Refuse(with(func(c *relay.Config) { c.Group += "-2" }), "belongs to the group")
	j.Refuse(with(func(c *relay.Config) { c.Group += "-2"; c.TakeOver = true }), "two relays cannot share their IDs")
	j.Refuse(with(func(c *relay.Config) { c.Topic += "-2" }), "it is new, but the group", "--allow-repeats")
	if j.Ends(j.Topic+"-2") != nil || j.Ends(j.To+"-2") != nil {
		t.Error("a replica that was refused has created a topic")
	}
	j.Refuse(with(func(c *relay.Config) { c.Topic += "-2"; c.AllowRepeats = true }), "have another --topic")

	// None of that has disturbed the relay, which a renamed group may take over once it has stopped.
	j.Write(0, "a b ?x")
	j.Expect("a b ?x")
	replica.Stop()
	j.Group += "-2"
	j.Write(0, "b c")
	j.Start(with(func(c *relay.Config) { c.TakeOver = true }))
	j.Expect("a b ?x c")
}

func TestRelayNoticesWhatWasDeletedWhileItWasStopped(t *testing.T) {
	j := newRelayJob(t, 1)
	cfg := j.Config()
	j.Write(0, "a")
	replica := j.Start(cfg)
	j.Expect("a")
	replica.Stop()

	// The verdicts are of no lasting use.
	j.Delete(j.To, j.Topic+record.VerdictsSuffix)
	j.Refuse(cfg, "was deleted, and its copies with it", "--shared-state")
	cfg.TakeOver = true
	j.Write(0, "a b")
	replica = j.Start(cfg)
	j.Expect("b")
	replica.AwaitStats("both IDs in the state directory", func(s relay.Stats) bool { return s.IDs == 2 })
	replica.Stop()
	cfg.TakeOver = false

	// Once the topic has lost its records, only the state directory has the IDs.
	for shard, end := range j.Ends(j.Topic) {
		j.DeleteBefore(j.Topic, int32(shard), end)
	}
	j.Refuse(j.Config(), "has lost IDs that have not expired", "keep that directory")
	j.Write(0, "a b c")
	replica = j.Start(cfg)
	j.Expect("b c")
	replica.Stop()

	j.Delete(j.Topic)
	j.Refuse(cfg, "it was deleted, and the IDs in it are lost")
	j.Delete(j.Topic + record.JournalSuffix)
	j.Refuse(cfg, "it is new, but the group")
	cfg = j.Config()
	cfg.AllowRepeats = true
	j.Write(0, "d")
	replica = j.Start(cfg)
	j.Expect("b c d")
	replica.Stop()

	j.Delete(j.Topic + record.JournalSuffix)
	j.Refuse(cfg, "its journal", "was deleted")
}

func TestRelayFollowsASourceThatIsRecreatedSmaller(t *testing.T) {
	j := newRelayJob(t, 3)
	j.Write(0, "a b")
	j.Write(2, "c")
	replica := j.Start(watchful(j))
	j.Expect("a b", "", "c")
	j.Delete(j.From)
	j.Create(j.From, 1)
	j.Write(0, "a c d") // a has its old offset
	j.Expect("a b d", "", "c")
	replica.AwaitStats("one partition", func(s relay.Stats) bool { return s.Partitions == 1 && s.State == relay.StateRunning })
	expectCLI(t, j.Topic, "verify --from "+j.From+" --to "+j.To, 5, "the source was recreated")

	j.Delete(j.To)
	_ = replica.ExpectFailure("was deleted, and its copies with it")
}

func TestRelayCountsWhatRetentionTook(t *testing.T) {
	j := newRelayJob(t, 1)
	cfg := j.Config()
	j.Write(0, "a")
	replica := j.Start(cfg)
	j.Expect("a")
	replica.Stop()
	j.Write(0, "b c d")
	j.DeleteBefore(j.From, 0, 3)
	expectCLI(t, j.Topic, "verify --from "+j.From+" --to "+j.To, 5, " 0@1 to offset 2\n")
	replica = j.Start(cfg)
	j.Expect("a d")
	if outrun := replica.Stats().Outrun; outrun != 2 {
		t.Errorf("it counts %d offsets, want 2", outrun)
	}
}
