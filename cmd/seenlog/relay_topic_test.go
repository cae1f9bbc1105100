package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/internal/testing/relaytest"
	"github.com/seenlog/seenlog/relay"
)

func newRelayTopic(t *testing.T, partitions int32) (*relaytest.Job, stateTopic) {
	t.Helper()
	t.Parallel()
	j := relaytest.New(t, faketest.New(t).ListenAddrs(), partitions)
	return j, stateTopic{"-b", j.Brokers[0], "-t", j.Topic}
}

func (s stateTopic) prepare(t *testing.T, j *relaytest.Job) {
	t.Helper()
	s.run(t, "relay", "--prepare", "--from", j.From, "--to", j.To, "--group", j.Group, "--partitions=2", "--state-dir", t.TempDir()).
		expect(t, exitOK, "prepared\t"+j.Topic+"\n")
}

func (s stateTopic) importLines(t *testing.T, lines string, flags ...string) result {
	return seenlogWith(t.Context(), lines, s.args("import", flags...)...)
}

func TestWhyExplainsARelaysDropAndRemoveLetsTheNextCopyPass(t *testing.T) {
	j, topic := newRelayTopic(t, 2)
	j.Write(0, "a b")
	j.Start(j.Config())
	j.Expect("a b", "")
	j.Write(1, "c b/2")
	j.Expect("a b", "c")

	got := topic.run(t, "why", "b")
	got.expectPart(t, exitOK, fmt.Sprintf("from topic %s, partition 0, offset 1. Later copies are duplicates", j.From))
	got.expectPart(t, exitOK, fmt.Sprintf("\tduplicate\tfrom topic %s, partition 1, offset 1\n", j.From))
	topic.run(t, "contains", "a", "z", record.NameOf(record.FingerprintOf("c"))).expectPart(t, exitNo, "seen\ta\nabsent\tz\nseen\t")
	topic.run(t, "remove", "b", "z", "b").expect(t, exitNo, "removed\tb\nabsent\tz\nabsent\tb\n")
	topic.run(t, "why", "b").expectPart(t, exitNo, "removed: It was removed at")
	j.Write(1, "b/3 b/4 a/2")
	j.Expect("a b", "c b/3")

	var answer relayAnswer
	j.Must(json.Unmarshal([]byte(topic.run(t, "why", "--json", "b").stdout), &answer))
	var actions []string
	for _, e := range answer.Records {
		actions = append(actions, string(e.Action))
	}
	if strings.Join(actions, " ") != "first duplicate remove first duplicate" || *answer.Source != (shownSource{j.Group, j.From, 1, 2}) {
		t.Errorf("why says %+v", answer)
	}

	topic.run(t, "why", "z").expectPart(t, exitNo, `absent: The relay, which reads IDs from header "event_id"`)
	topic.run(t, "stats").expectPart(t, exitOK, "IDs        3\n")
	topic.run(t, "contains", "a", "-X", "transaction.timeout.ms=20000", "--driver=franz-go").expect(t, exitOK, "seen\ta\n")
	topic.run(t, "contains", "a", "--scope=s").expectFailure(t, exitUsage, "has no scopes")
	topic.run(t, "add", "x").expectFailure(t, exitUsage, "seenlog import")
	topic.run(t, "clear", "--yes").expectFailure(t, exitUsage, "seenlog forget --since")
}

func TestARelaysIDIsNamedByItsPartsAndNeedsOnlyItsShard(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	cfg := j.Config()
	cfg.ID.Parts = []eventid.Part{eventid.FromKey(), eventid.FromHeader(eventid.Header)}
	j.Write(0, "a/1")
	replica := j.Start(cfg)
	j.Expect("a/1")
	replica.Stop()
	id := record.FingerprintOf(eventid.Join("a/1", "a"))
	other := 1 - record.ShardOf(&id, 2)
	j.DeleteBefore(j.Topic, other, j.Ends(j.Topic)[other]-1)
	j.Produce(&kgo.Record{Topic: j.Topic, Partition: other, Value: []byte{99}, Headers: []kgo.RecordHeader{{Key: record.HeaderName, Value: record.RelayHeader()}}})

	topic.run(t, "why", "--parts", "a/1", "a").expectPart(t, exitOK, "partition 0, offset 0")
	topic.run(t, "remove", "-q", "--parts", "a/1", "a").expect(t, exitOK, "")
	if got := topic.run(t, "export"); got.code != exitFailed || strings.Contains(got.stdout, "seenlog_export_end") {
		t.Errorf("an export with a damaged shard gave %+v", got)
	}
}

func TestWhatARelayHasNotCommittedIsNeitherRemovedNorExported(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	cfg, entered, release := j.Config(), make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(entered) })
	cfg.Transform = func(_ context.Context, r *relay.Record) (bool, error) {
		if string(r.Value) == "b" {
			enter()
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return true, nil
	}
	j.Write(0, "a z")
	replica := j.Start(cfg)
	j.Expect("a z")
	late := relaytest.Records(j.From, 0, "b a/2")
	late[0].Timestamp = time.Now().Add(-time.Hour)
	j.Produce(late...)
	<-entered
	replica.AwaitStats("a lag of two records", func(s relay.Stats) bool { return s.Lag == 2 })

	var commands sync.WaitGroup // subtests would queue behind other tests, while the transaction times out
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"remove b", exitFailed, "nothing was removed"},
		{"remove a", exitFailed, "nothing was removed"},
		{"forget --since 1h --yes", exitFailed, "has not committed"},
		{"export", exitOK, "exported 2 IDs\nseenlog: left out 1 ID"},
		{"why b", exitOK, "is not committed yet"},
	} {
		args := strings.Fields(c.args + " --timeout 3s")
		commands.Go(func() { topic.run(t, args[0], args[1:]...).expectPart(t, c.code, c.want) })
	}
	commands.Wait()
	topic.run(t, "remove", "z").expect(t, exitOK, "removed\tz\n")
	close(release)
	j.Expect("a z b")
	replica.AwaitStats("an hour's delay, and no lag", func(s relay.Stats) bool { return s.Lag == 0 && s.Delay >= time.Hour && s.Delay < 2*time.Hour })
	topic.run(t, "remove", "a", "b").expect(t, exitOK, "removed\ta\nremoved\tb\n")
}

func TestARelayForgetsSinceATimeAndCopiesThoseAgain(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	j.Write(0, "a b")
	replica := j.Start(j.Config())
	j.Expect("a b")
	since := "--since=" + formatTime(time.Now())
	j.Write(0, "c a/2 d")
	j.Expect("a b c d")
	replica.Stop()
	old := fmt.Sprintf(`{"id":"old","added":%q}`, formatTime(time.Now().Add(-time.Hour)))
	topic.importLines(t, old).expectPart(t, exitOK, "imported 1 ID;")

	got := topic.run(t, "watch", since, "--exit")
	got.expectPart(t, exitOK, fmt.Sprintf("\tduplicate\t%s\tfrom topic %s, partition 0, offset 3\n", record.NameOf(record.FingerprintOf("a")), j.From))
	if strings.Count(got.stdout, "\tfirst\t") != 2 || strings.Count(got.stdout, "\n") != 4 {
		t.Errorf("watch shows\n%s", got.stdout)
	}
	topic.run(t, "forget", since, "--list").expectPart(t, exitOK, record.NameOf(record.FingerprintOf("d"))+"\n")
	topic.run(t, "forget", since, "--yes").expectPart(t, exitOK, "forgot 2 IDs")
	topic.run(t, "forget", since).expectPart(t, exitOK, "would forget 0 IDs")
	j.Reset(0, 0)
	j.Start(j.Config())
	j.Expect("a b c d c d")
}

func TestARelaysExpiredIDIsExplainedAndNotImported(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	cfg := j.Config()
	cfg.TTL = time.Second
	j.Write(0, "a")
	j.Start(cfg)
	j.Expect("a")
	j.Eventually("the expiry", func() bool { return topic.run(t, "contains", "a").code == exitNo })
	topic.run(t, "why", "a").expectPart(t, exitNo, "the TTL of 1s has passed")
	topic.run(t, "export").expectFailure(t, exitOK, "exported 0 IDs")
	topic.importLines(t, `{"id":"a","added":"2020-01-01T00:00:00Z"}`).expect(t, exitOK, "imported 0 IDs; 0 already there, 1 expired\n")
}

func TestARelayThatWasOnlyOpenedIsNotTakenForAnEmptyStateTopic(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	opened, err := relay.Open(t.Context(), j.Config())
	j.Must(err)
	j.Must(opened.Close())
	topic.run(t, "stats", "--json").expectPart(t, exitOK, `"shards":2,"ids":0`)
}

func TestWatchFollowsARelay(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	topic.prepare(t, j)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	reader, writer := io.Pipe()
	ended := make(chan int, 1)
	go func() {
		defer writer.Close()
		ended <- run(ctx, topic.args("watch", "--from-start", "--json"), newConsole(nil, writer, io.Discard))
	}()
	cfg := j.Config()
	cfg.TTL, cfg.AllowRepeats = 8*time.Second, true // for a checkpoint each second
	j.Write(0, "a a")
	j.Start(cfg)
	lines := json.NewDecoder(reader)
	for offset, action := range []string{"first", "duplicate"} {
		var e shownEvent
		j.Must(lines.Decode(&e))
		if string(e.Action) != action || e.Source == nil || *e.Source != (shownSource{j.Group, j.From, 0, int64(offset)}) {
			t.Errorf("line %d is %+v", offset, e)
		}
	}
	stop()
	if code := <-ended; code != exitOK {
		t.Errorf("watch ended with %d", code)
	}
}

func TestARelayIsSeededBeforeItsFirstStartAndRestoredFromItsExport(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	state := stateTopic{"-b", j.Brokers[0], "-t", "seen"}
	long := strings.Repeat("x", record.MaxIDLength+1)
	state.run(t, "add", "-q", "--scope=mail", "r", long).expect(t, exitOK, "")
	scoped := state.run(t, "export").stdout
	aged := func(id string, age time.Duration) string {
		return fmt.Sprintf(`{"id":%q,"added":%q}`+"\n", id, formatTime(time.Now().Add(-age)))
	}

	topic.prepare(t, j)
	topic.importLines(t, scoped).expectFailure(t, exitBadInput, `its scope is "mail"`)
	topic.importLines(t, scoped, "--scope=mail").expectPart(t, exitOK, "imported 2 IDs")
	topic.importLines(t, `{"id":"p"}`+"\n"+`{"id":"p"}`+"\n"+`{"id":"r"}`+"\n"+aged("q", 2*time.Hour)).
		expect(t, exitOK, "imported 2 IDs; 2 already there, 0 expired\n")
	j.Write(0, "p q r a "+long)
	replica := j.Start(j.Config())
	j.Expect("a")
	replica.AwaitStats("one duplicate that is hours old", func(s relay.Stats) bool {
		return s.DuplicateAges.Within[time.Hour] == 3 && s.DuplicateAges.Within[6*time.Hour] == 4
	})
	topic.run(t, "why", "q").expectPart(t, exitOK, "It was imported or migrated at")
	exported := topic.run(t, "export")
	exported.expectFailure(t, exitOK, "exported 5 IDs")
	topic.importLines(t, exported.stdout).expect(t, exitOK, "imported 0 IDs; 5 already there, 0 expired\n")

	restored := *j
	restored.Topic, restored.Group, restored.To = "restored", "restored", "restored-out"
	topic = stateTopic{"-b", j.Brokers[0], "-t", restored.Topic}
	topic.importLines(t, exported.stdout).expectFailure(t, exitBadInput, "--prepare")
	topic.prepare(t, &restored)
	topic.importLines(t, exported.stdout).expect(t, exitOK, "imported 5 IDs; 0 already there, 0 expired\n")
	j.Write(0, "new")
	restored.Start(restored.Config())
	restored.Expect("new")
}

func TestRelayFlagsMergeSourcesFromATimeAndKeepOrCountDuplicates(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	j.Create("other", 1)
	old := relaytest.Records("other", 0, "old a")
	old[0].Timestamp = time.Now().Add(-time.Hour)
	j.Produce(old...)
	relayWith := func(flags ...string) result {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		ended := make(chan result, 1)
		flags = append(flags, "--from", j.From, "--from=other", "--since=30m", "--to", j.To, "--group", j.Group, "--partitions=1", "--state-dir", t.TempDir())
		go func() { ended <- seenlogWith(ctx, "", topic.args("relay", flags...)...) }()
		j.AwaitCommits("other")
		stop()
		return <-ended
	}
	j.Write(0, "a")
	relayWith("--duplicates=dropped").expectFailure(t, exitOK, "copied 1 record, dropped 1 duplicate")
	j.Write(0, "a/2")
	relayWith("--observe").expectFailure(t, exitOK, "copied 1 record, among them 1 duplicate")
	if got := slices.Concat(j.Values(j.To), j.Values("dropped")); !slices.Equal(got, []string{"a a/2", "a"}) {
		t.Errorf("the target and the duplicates hold %q", got)
	}
}

func TestPrepareChangesNoSettingOfARelay(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	j.Create("other", 1)
	prepare := func(flags ...string) result {
		return topic.run(t, "relay", append(flags, "--prepare", "--from", j.From, "--to", j.To, "--group", j.Group, "--state-dir", t.TempDir())...)
	}
	prepare("--ttl=720h").expectPart(t, exitOK, "prepared")
	prepare().expectFailure(t, exitFailed, "has the TTL 720h0m0s, not 168h0m0s")
	prepare("--ttl=720h", "--from=other").expectFailure(t, exitFailed, "has the sources")
	prepare("--ttl=720h").expectPart(t, exitOK, "prepared")
	if entries := j.Ends(j.Topic + record.JournalSuffix)[0]; entries != 1 {
		t.Errorf("the journal has %d entries", entries)
	}
	// The source may hold copies that are as old, and the relay has read none of it.
	topic.importLines(t, `{"id":"a","added":"2020-01-01T00:00:00Z"}`).expect(t, exitOK, "imported 1 ID; 0 already there, 0 expired\n")
}

func TestARestoredRelayStillRefusesAKeysUpdate(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	byKey := func(j *relaytest.Job) relay.Config {
		cfg := j.Config()
		cfg.ID.Parts = []eventid.Part{eventid.FromKey()}
		return cfg
	}
	write := func(key, value string) { j.Produce(&kgo.Record{Topic: j.From, Key: []byte(key), Value: []byte(value)}) }
	write("k", "old")
	replica := j.Start(byKey(j))
	j.Expect("old")
	replica.Stop()
	exported := topic.run(t, "export").stdout

	restored := *j
	restored.Topic, restored.Group, restored.To = "restored", "restored", "restored-out"
	j.Must(relay.Prepare(t.Context(), byKey(&restored)))
	stateTopic{"-b", j.Brokers[0], "-t", restored.Topic}.importLines(t, exported).expectPart(t, exitOK, "imported 1 ID;")
	write("other", "first")
	replica = restored.Start(byKey(&restored))
	restored.Expect("first")
	write("k", "new")
	if err := replica.ExpectFailure(); !errors.Is(err, relay.ErrKeyReused) {
		t.Errorf("the relay ended with %v", err)
	}
}
