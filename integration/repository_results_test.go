//go:build integration

package integration

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/testing/conformance"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

func TestReplayHoldsFewResults(t *testing.T) {
	conformance.ReplayHoldsFewResults(t, brokers(t), 800)
}

// onEachResultDriver gives a test a replica that caches no result, and so fetches each.
func onEachResultDriver(t *testing.T, test func(*testing.T, repository.Config)) {
	t.Parallel()
	for name, driver := range conformance.Drivers() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, repository.Config{Brokers: brokers(t), Driver: driver, ResultCacheSize: 1})
		})
	}
}

func expectResult(t *testing.T, r *repository.Repository, id, result string, wantRan bool, wantErr error) {
	t.Helper()
	got, ran, err := r.DoResult(t.Context(), id, repository.ResultOptions{}, func(context.Context) ([]byte, error) { return []byte(result), nil })
	if string(got) != result || ran != wantRan || !errors.Is(err, wantErr) {
		t.Errorf("%s: got %.40q, ran %v, %v; want %.40q, %v, %v", id, got, ran, err, result, wantRan, wantErr)
	}
}

func setTopicConfig(t *testing.T, topic, name, value string) {
	t.Helper()
	resource := []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: topic, Config: []kafka.ConfigEntry{{Name: name, Value: value}}}}
	if results, err := admin(t).IncrementalAlterConfigs(t.Context(), resource); err != nil || results[0].Error.Code() != kafka.ErrNoError {
		t.Fatal(results, err)
	}
	awaitMetadata(t)
}

func TestResultsAreFetchedAfterCompactionAndGoneAfterRetention(t *testing.T) {
	onEachResultDriver(t, func(t *testing.T, cfg repository.Config) {
		cfg.Topic = newTopic(t, 1, map[string]string{
			"cleanup.policy": "compact,delete", "segment.ms": "100", "min.cleanable.dirty.ratio": "0", "min.compaction.lag.ms": "3600000",
		})
		live, raw := openReplica(t, cfg), recordtest.New(t, cfg.Brokers)
		expectResult(t, live, "kept", "kept", true, nil)
		expectResult(t, live, "redone", "first", true, nil)
		if _, err := live.Remove(t.Context(), "redone"); err != nil {
			t.Fatal(err)
		}
		expectResult(t, live, "redone", "second", true, nil)

		// Leases need the lag, so it is lifted for the cleaner and then put back. Each Sync rolls the segment.
		setTopicConfig(t, cfg.Topic, "min.compaction.lag.ms", "0")
		expect.Eventually(t, "compaction", func() bool {
			if err := live.Sync(t.Context()); err != nil {
				t.Fatal(err)
			}
			records := raw.Read(cfg.Topic, 0)
			return string(records[0].Key) == "kept" && string(records[1].Key) == "redone" && records[1].TopicPartition.Offset > 5
		})
		setTopicConfig(t, cfg.Topic, "min.compaction.lag.ms", "3600000")
		for _, r := range []*repository.Repository{live, openReplica(t, cfg)} {
			expectResult(t, r, "kept", "kept", false, nil)
			expectResult(t, r, "redone", "second", false, nil)
			if fetches := r.Stats().ResultFetches; fetches != 2 {
				t.Errorf("%d fetches, want 2", fetches)
			}
		}

		records := raw.Read(cfg.Topic, 0)
		expectCompactedAway(t, cfg, int64(records[1].TopicPartition.Offset))
		if _, err := admin(t).DeleteRecords(t.Context(), []kafka.TopicPartition{records[1].TopicPartition}); err != nil {
			t.Fatal(err)
		}
		expectResult(t, live, "kept", "", false, repository.ErrResultGone)
		expectResult(t, live, "redone", "second", false, nil)
	})
}

// expectCompactedAway fetches the offset just before a record, as a replica does that has not read the later add.
func expectCompactedAway(t *testing.T, cfg repository.Config, next int64) {
	t.Helper()
	topic, err := broadcast.Connect(t.Context(), broadcast.Config{Brokers: cfg.Brokers, Topic: cfg.Topic, Driver: cfg.Driver, ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer topic.Close()
	if records, err := topic.Fetch(t.Context(), 0, next-1); err != nil || len(records) > 0 && records[0].Offset != next {
		t.Errorf("got %+v, %v; want nothing before offset %d", records, err, next)
	}
}

func TestResultThatTheTopicRefusesCountsAsDone(t *testing.T) {
	onEachResultDriver(t, func(t *testing.T, cfg repository.Config) {
		const limit, framing = 50_000, 300
		cfg.Topic = newTopic(t, 1, map[string]string{"max.message.bytes": "50000"})
		r, fits := openReplica(t, cfg), strings.Repeat("x", limit-framing)
		expectResult(t, r, "fits", fits, true, nil)
		expectResult(t, r, "over", strings.Repeat("x", limit), true, repository.ErrResultTooLarge)
		if replaced := r.Stats().ProducersReplaced; replaced > 0 {
			t.Errorf("a limit that was known cost %d producers", replaced)
		}

		setTopicConfig(t, cfg.Topic, "max.message.bytes", "10000")
		expectResult(t, r, "over the new limit", fits, true, repository.ErrResultTooLarge)
		restarted := openReplica(t, cfg)
		expectResult(t, restarted, "fits", fits, false, nil)
		expectResult(t, restarted, "over", "", false, repository.ErrResultGone)
		expectResult(t, restarted, "over the new limit", "", false, repository.ErrResultGone)
	})
}

// The broker applies its limit again after compressing, which makes an encrypted result larger.
func TestResultThatGrowsOverTheLimitCountsAsDone(t *testing.T) {
	onEachResultDriver(t, func(t *testing.T, cfg repository.Config) {
		const limit, framing = 900_000, 300
		cfg.Topic = newTopic(t, 1, map[string]string{"max.message.bytes": "900000", "compression.type": "gzip"})
		cfg.MaxResultSize = limit
		r, noise := openReplica(t, cfg), make([]byte, limit-framing)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		expectResult(t, r, "noise", string(noise), true, repository.ErrResultTooLarge)
		expectResult(t, r, "next", "receipt", true, nil)
		expectResult(t, openReplica(t, cfg), "noise", "", false, repository.ErrResultGone)
	})
}
