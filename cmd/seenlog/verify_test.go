package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/testing/relaytest"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/relay"
)

// fillTopic creates a topic with the words of relaytest.Records in each partition. "a@5" has the timestamp of second 5.
func fillTopic(job *relaytest.Job, topic string, start time.Time, partitions ...string) {
	job.Create(topic, int32(len(partitions)))
	var records []*kgo.Record
	for p, words := range partitions {
		for word := range strings.FieldsSeq(words) {
			word, at, _ := strings.Cut(word, "@")
			seconds, _ := strconv.Atoi(at)
			r := relaytest.Records(topic, int32(p), word)[0]
			r.Timestamp = start.Add(time.Duration(seconds) * time.Second)
			records = append(records, r)
		}
	}
	job.Produce(records...)
}

func TestVerifyRejectsWrongTargets(t *testing.T) {
	t.Parallel()
	job := relaytest.New(t, kafkatest.New(t).Brokers(), 1)
	start := time.Now().Add(-time.Hour)
	verify := func(args ...string) result {
		return seenlog(t, slices.Concat([]string{"verify", "-b", job.Brokers[0], "--driver=franz-go", "--from=in"}, args)...)
	}
	fillTopic(job, "in", start, "a b c a ?x d", "e b/2 f")
	for i, c := range []struct {
		first, second string
		code          int
		want          string
	}{
		{"a b c ?x d", "e f", exitOK, "  7  copied\n  2  dropped as duplicates\n  1  in all without an ID, whose duplicates pass\n\nThe topics agree"},
		{"a c ?x d", "e b/2 f", exitOK, "The topics agree"},
		{"a b ?x d", "e f", exitNo, "1 lost:\n  c  in 0@2 has no copy\n"},
		{"a b c d", "e f", exitNo, "1 lost:\n  (no ID)  in 0@4 has no copy\n"},
		{"a b c ?x d", "e b/2 f", exitNo, "1 repeated:\n  b  out4 1@1 repeats out4 0@1\n"},
		{"a c b ?x d", "e f", exitNo, "  b  out5 0@2, the copy of in 0@1, belongs before out5 0@1\n"},
		{"a b ?x d", "e c f", exitNo, "1 in the wrong partition:\n  c  out6 1@1 is the copy of in 0@2\n"},
		{"a b c/2 ?x d", "e f", exitNo, "1 changed:\n  c  out7 0@2 differs from in 0@2"},
		{"a b c ?x d", "e z f", exitNo, "1 invented:\n  z  out8 1@1 has no original\n"},
		{"a b c", "e f", exitCannotTell, "2 cannot be judged, since the relay may not have come to them yet"},
	} {
		target := fmt.Sprint("out", i)
		fillTopic(job, target, start, c.first, c.second)
		verify("--to", target).expectPart(t, c.code, c.want)
	}
	verify("--to=out2", "--json").expectPart(t, exitNo,
		`"faults":{"lost":1},"cannot_tell":{},"findings":[{"kind":"lost","id":"c","source":{"topic":"in","partition":0,"offset":2}}]}`)
	verify("--to=out4", "--at-least-once").expectPart(t, exitOK, "1  repeated, as copying at least once allows")
	verify("--to=out0", "--observe").expectPart(t, exitNo, "2 lost")
	seenlog(t, "verify", "-b", job.Brokers[0], "--from=in", "--to=out0").expectPart(t, exitOK, "The topics agree")

	fillTopic(job, "whole", start, "a b c a ?x d", "e b/2 f")
	verify("--to=whole", "--id-header=forgotten").expectPart(t, exitCannotTell, "no record has an ID")

	job.Reset(0, 0) // a group that has read only another topic says nothing of this one
	verify("--to=out9", "--group", job.Group).expectPart(t, exitCannotTell, "may not have come to them yet")
	job.From = "in"
	job.Reset(0, 4)
	verify("--to=out9", "--group", job.Group).expectPart(t, exitOK, "2  not yet copied")
	job.Reset(0, 6)
	verify("--to=out9", "--group", job.Group).expectPart(t, exitNo, "2 lost")

	verify("--to=missing").expectFailure(t, exitFailed, `"missing" does not exist`)
	verify("--to=out0", "--topic=out1").expectFailure(t, exitUsage, "has no journal")
	for _, bad := range []string{"--to=in", "--from=in", "--limit=-1", "--dead-letter=dead", "--since=yesterday", "--ttl=-1s"} {
		seenlog(t, "verify", "-b", job.Brokers[0], "--from=in", "--to=out0", bad).expect(t, exitUsage, "")
	}
}

func TestVerifyFollowsARelay(t *testing.T) {
	t.Parallel()
	job := relaytest.New(t, kafkatest.New(t).Brokers(), 2)
	verify := func(args ...string) result {
		return seenlog(t, slices.Concat([]string{
			"verify", "-b", job.Brokers[0], "--driver=franz-go", "--from", job.From, "--to", job.To, "--topic", job.Topic, "--require-id", "--dead-letter=dead",
		}, args)...)
	}
	old := relaytest.Records(job.From, 0, "old")[0]
	old.Timestamp = time.Now().Add(-2 * time.Hour)
	job.Produce(old)
	job.Write(0, "a b ?x c")
	job.Write(1, "d b/2")
	cfg := job.Config()
	cfg.RequireID, cfg.DeadLetter, cfg.Since = true, "dead", time.Now().Add(-time.Hour)
	replica := job.Start(cfg)
	job.AwaitCommits()

	removal := &kgo.Record{
		Topic: job.Topic, Partition: record.ShardOf(new(record.FingerprintOf("a")), 2), Value: record.Removals{record.FingerprintOf("a")}.Value(),
		Headers: []kgo.RecordHeader{{Key: record.HeaderName, Value: record.RelayHeader()}},
	}
	job.Produce(removal)
	job.Write(0, "a/2 d/2 e")
	job.AwaitCommits()
	replica.Stop()
	job.Write(1, "late")
	verify().expectPart(t, exitOK, ` 6  copied
   1    of those passed again after their ID was removed
   2  dropped as duplicates
   1  set aside in dead
   1  not yet copied
   1  from before `)
	verify("--id-key").expectFailure(t, exitUsage, "reads IDs from")
	verify("--from=dead").expectFailure(t, exitUsage, "give each of those with --from, and no other")

	// With d gone from both sides, only the relay's verdict shows that d/2 was a duplicate.
	job.DeleteBefore(job.From, 1, 2)
	job.DeleteBefore(job.To, 1, job.Ends(job.To)[1])
	verify().expectPart(t, exitOK, "The topics agree")
	job.DeleteBefore(job.To, 0, job.Read(job.To)[0][2].Offset)
	verify().expectPart(t, exitCannotTell, "retention may have deleted their copies")
}

func TestVerifyCannotTellAfterASourceHasLostRecords(t *testing.T) {
	t.Parallel()
	job := relaytest.New(t, kafkatest.New(t).Brokers(), 1)
	verify := func() result {
		return seenlog(t, "verify", "-b", job.Brokers[0], "--driver=franz-go", "--from", job.From, "--to", job.To, "--topic", job.Topic)
	}
	run := func(want string) {
		replica := job.Start(job.Config())
		job.Expect(want)
		replica.Stop()
	}
	job.Write(0, "a")
	run("a")
	job.Write(0, "gone gone/2")
	job.DeleteBefore(job.From, 0, 3)
	verify().expectPart(t, exitCannotTell, " 0@1 to offset 2\n")

	job.Delete(job.From)
	job.Create(job.From, 1)
	job.Produce(relaytest.Records(job.From, 0, "a/2 b")...)
	verify().expectPart(t, exitCannotTell, "the source was recreated")
	run("a b")
	job.Start(job.Config()).Stop() // a later session keeps the fact
	verify().expectPart(t, exitCannotTell, "the source was recreated")
	job.Produce(relaytest.Records(job.To, 0, "z")...)
	verify().expectPart(t, exitNo, "1 invented:\n  z ")
}

func TestVerifyCannotTellARepeatUnderAFormerTTL(t *testing.T) {
	t.Parallel()
	job := relaytest.New(t, kafkatest.New(t).Brokers(), 1)
	job.From, job.To = "in", "out"
	start := time.Now().Add(-time.Hour)
	fillTopic(job, job.From, start, "a a@120")
	fillTopic(job, job.To, start, "a a@120")
	verifyWith := func(ttl time.Duration) result {
		cfg := job.Config()
		cfg.TTL = ttl
		opened, err := relay.Open(t.Context(), cfg)
		job.Must(err)
		job.Must(opened.Close())
		return seenlog(t, "verify", "-b", job.Brokers[0], "--driver=franz-go", "--from=in", "--to=out", "--topic", job.Topic)
	}
	verifyWith(time.Minute).expectPart(t, exitOK, "The topics agree")
	verifyWith(time.Hour).expectPart(t, exitCannotTell, "under a shorter TTL")
	verifyWith(2*time.Hour).expectPart(t, exitCannotTell, "under a shorter TTL")
}

func TestVerifyTakesEveryFlagOfTheRelay(t *testing.T) {
	t.Parallel()
	parser, err := newParser(&commands{})
	if err != nil {
		t.Fatal(err)
	}
	flags := map[string][]*kong.Flag{}
	for _, command := range parser.Model.Children {
		flags[command.Name] = command.Flags
	}
	for _, flag := range flags["relay"] {
		same := func(f *kong.Flag) bool {
			return f.Name == flag.Name && f.Short == flag.Short && f.IsBool() == flag.IsBool()
		}
		if !slices.ContainsFunc(flags["verify"], same) {
			t.Errorf("verify lacks --%s; if it changes nothing that is compared, add it to relayOnlyFlags", flag.Name)
		}
	}
}
