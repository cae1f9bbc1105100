package relay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/kafka/franzgo"
	"github.com/seenlog/seenlog/internal/record"
	engine "github.com/seenlog/seenlog/internal/relay"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/internal/testing/relaytest"
	"github.com/seenlog/seenlog/relay"
)

func settingsOf(j *relaytest.Job) record.Settings {
	journal, err := engine.ReadJournal(j.T.Context(), engine.Config{
		Clients: franzgo.NewClients(kafka.Config{Brokers: j.Brokers}), Topic: j.Topic, Timeout: time.Minute, RefreshInterval: time.Minute,
	})
	j.Must(err)
	return journal.Settings
}

func TestARepeatedPrepareMarksTheShards(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	cfg.Shards = 1
	cluster.Fault(on(kmsg.Produce, j.Topic, kerr.TopicAuthorizationFailed))
	if err := relay.Prepare(t.Context(), cfg); err == nil || settingsOf(j).Revision != 1 {
		t.Fatalf("the first try ended with %v", err)
	}
	j.Must(relay.Prepare(t.Context(), cfg))
	if j.Ends(j.Topic)[0] == 0 {
		t.Error("the topic is empty, so import would take it for a state topic")
	}
}

func TestSinceCountsUntilTheSourceIsRead(t *testing.T) {
	j, _ := newJob(t, 1)
	records := relaytest.Records(j.From, 0, "old new")
	records[0].Timestamp = time.Now().Add(-time.Hour)
	j.Produce(records...)
	cfg := j.Config()
	expectSince := func(want time.Time) {
		t.Helper()
		if got := settingsOf(j).Since[j.From].UnixMilli; got != want.UnixMilli() {
			t.Errorf("the source starts at %v, want %v", time.UnixMilli(got), want)
		}
	}
	j.Must(relay.Prepare(t.Context(), cfg))
	first := time.Now().Add(-2 * time.Minute)
	for _, cfg.Since = range []time.Time{first.Add(time.Minute), first} {
		j.Must(relay.Prepare(t.Context(), cfg))
		expectSince(cfg.Since)
	}

	cfg.Since = time.Now().Add(time.Minute) // as a relative time has moved on at a later start
	replica := j.Start(cfg)
	j.Expect("new")
	replica.Stop()
	cfg.Since = first.Add(-time.Hour)
	j.Must(relay.Prepare(t.Context(), cfg))
	expectSince(first)
}

func TestOnlyAllowRepeatsShortensTheTTL(t *testing.T) {
	j, _ := newJob(t, 1)
	const month = 720 * time.Hour
	for _, step := range []struct {
		given, want  time.Duration
		allowRepeats bool
	}{{time.Hour, time.Hour, false}, {month, month, false}, {0, month, false}, {0, month, true}, {2 * time.Hour, 2 * time.Hour, true}} {
		var logs recordtest.Log
		cfg := j.Config()
		cfg.TTL, cfg.AllowRepeats, cfg.Logger = step.given, step.allowRepeats, zerolog.New(&logs)
		opened, err := relay.Open(t.Context(), cfg)
		j.Must(err)
		j.Must(opened.Close())
		warned := strings.Contains(logs.String(), "--ttl 720h0m0s")
		if got := settingsOf(j).TTL; got != step.want.Milliseconds() || warned != (step.given != step.want) {
			t.Errorf("%+v: the TTL is %d ms, and the logs are %s", step, got, &logs)
		}
	}
}

func TestARunningReplicaHoldsTheRetentionToATTLThatAnotherHasRaised(t *testing.T) {
	j, _ := newJob(t, 1)
	cfg := j.Config()
	cfg.TTL, cfg.RefreshInterval = time.Hour, 100*time.Millisecond
	running := j.Start(cfg)
	running.Await(relay.StateRunning)
	raised, err := relay.Open(t.Context(), j.Config())
	j.Must(err)
	j.Must(raised.Close())
	altered, err := j.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("7200000")}}, j.Topic)
	j.Must(err)
	j.Must(altered[0].Err)
	_ = running.ExpectFailure("less than the TTL")
}
