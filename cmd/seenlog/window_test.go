package main

import (
	"strings"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

// replica opens one, and adds IDs through it.
func (s stateTopic) replica(t *testing.T, cfg repository.Config, ids ...string) *repository.Repository {
	t.Helper()
	cfg.Brokers, cfg.Topic = s[1:2], "seen"
	repo, err := repository.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { repo.Close() })
	if _, err := repo.AddBatch(t.Context(), ids); err != nil {
		t.Fatal(err)
	}
	return repo
}

func TestToolsGoByTheReplicasWindow(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	// More records follow the announcement than the search reads at first.
	ids := append(recordtest.IDs("old-", 5000), "a", "b", "c")
	topic.replica(t, repository.Config{Capacity: 2, TTL: time.Hour}, ids...).Close()

	topic.run(t, "contains", "a", "c").expectPart(t, exitNo, "absent\ta\nseen\tc\n")
	topic.run(t, "contains", "--capacity=3", "a").expectPart(t, exitOK, "seen\ta\n")
	topic.run(t, "why", "a").expectPart(t, exitNo, "the capacity of 2 has pushed it out")
	topic.run(t, "export").expectPart(t, exitOK, `{"seenlog_export_end":2}`)
	topic.run(t, "add", "a").expectPart(t, exitOK, "added\ta\n")

	// No tool has taken the replicas' place, or counts as one.
	topic.run(t, "add", "--capacity=9", "--ttl=0", "d").expectPart(t, exitOK, "added")
	topic.run(t, "forget", "--since=1ms", "--scope=none", "--yes").expectPart(t, exitOK, "forgot")
	topic.run(t, "stats", "--json").expectPart(t, exitOK, `"cache_capacity":2,`)
	report := topic.run(t, "doctor")
	report.expectPart(t, exitNo, "the replicas have a capacity of 2 and a TTL of 1h0m0s, with a lease term of 10s\n")
	report.expectPart(t, exitNo, "so later duplicates get through")
}

func TestToolsHoldEveryIDWhereNoReplicaSetsALimit(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	topic.run(t, "add", "a", "b").expectPart(t, exitOK, "added")
	topic.run(t, "stats").expectPart(t, exitOK, "IDs on disk      2\n")
	topic.run(t, "doctor").expectPart(t, exitOK, "a state directory keeps each ID for 168h0m0s")
	topic.run(t, "contains", "--capacity=1", "a").expect(t, exitNo, "absent\ta\n")
}

func TestCommandsThatAddRefuseATTLThatTheTopicCannotKeep(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	const fix = "lower --ttl, or raise the topic's retention.ms to 720000000"
	topic.run(t, "add", "--ttl=200h", "--topic-config=retention.ms=3600000", "a").expectFailure(t, exitUsage, fix)
	topic.run(t, "add", "a").expect(t, exitOK, "added\ta\n")
	topic.run(t, "add", "--ttl=200h", "b").expectFailure(t, exitUsage, fix)
	topic.filter(t, "b\n", "--ttl=200h").expectFailure(t, exitUsage, fix)
	topic.importLines(t, `{"id":"b"}`, "--ttl=200h").expectFailure(t, exitUsage, fix)
	topic.run(t, "remove", "--ttl=200h", "a", "b").expect(t, exitNo, "removed\ta\nabsent\tb\n")
}

func TestAnExportThatLeavesIDsOutFails(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	wantFailure := func(flag string) {
		t.Helper()
		if got := topic.run(t, "export", flag); got.code == exitOK || !strings.Contains(got.stderr, "not whole") {
			t.Errorf("with %s: got %+v", flag, got)
		}
	}
	topic.run(t, "add", "a", "b", "c").expectPart(t, exitOK, "added")
	topic.run(t, "doctor").expectPart(t, exitOK, "no replica has announced its window")
	wantFailure("--capacity=2")
	topic.replica(t, repository.Config{})
	wantFailure("--capacity=2")
	wantFailure("--ttl=1ms")
	topic.run(t, "export", "--capacity=3").expectPart(t, exitOK, `{"seenlog_export_end":3}`)
}

func TestDoctorReportsReplicasThatDisagree(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	topic.replica(t, repository.Config{Capacity: 5000}).Close()
	topic.replica(t, repository.Config{})
	topic.run(t, "doctor").expectPart(t, exitOK, "the replicas have a capacity of 1000000 and no TTL")
	topic.replica(t, repository.Config{TTL: time.Hour})
	expect.Eventually(t, "the fault", func() bool {
		got := topic.run(t, "doctor")
		return got.code == exitNo && strings.Contains(got.stdout, "the replicas disagree")
	})
}
