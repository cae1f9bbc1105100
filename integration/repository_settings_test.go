//go:build integration

package integration

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

// recovers waits until try succeeds, and fails if that takes as long as a client may cache a topic's settings.
func recovers(t *testing.T, what string, try func(n int) error) {
	t.Helper()
	began, n := time.Now(), 0
	expect.Eventually(t, what, func() bool {
		n++
		return try(n) == nil
	})
	if took := time.Since(began); took > 20*time.Second {
		t.Errorf("%s took %v", what, took)
	}
}

func storeResult(ctx context.Context, r *repository.Repository, id string, size int) error {
	result := make([]byte, size)
	_, _ = rand.Read(result)
	if _, _, err := r.DoResult(ctx, id, repository.ResultOptions{}, func(context.Context) ([]byte, error) { return result, nil }); err != nil {
		return err
	}
	_, _, err := r.DoResult(ctx, id, repository.ResultOptions{}, func(context.Context) ([]byte, error) { return nil, errors.New("it ran again") })
	return err
}

func TestWritesRecoverOnceTheSizeLimitIsRaised(t *testing.T) {
	onEachResultDriver(t, func(t *testing.T, cfg repository.Config) {
		cfg.Topic = topicName(t)
		r := openReplica(t, cfg)
		add := func(n int) error {
			_, err := r.Add(t.Context(), fmt.Sprint(n, rand.Text()))
			return err
		}
		setTopicConfig(t, cfg.Topic, "max.message.bytes", "70")
		expect.Eventually(t, "a refusal", func() bool { return add(0) != nil })
		expect.Eventually(t, "a producer with the low limit", func() bool {
			err := add(0)
			return err != nil && strings.Contains(err.Error(), "over the limit of 70")
		})
		setTopicConfig(t, cfg.Topic, "max.message.bytes", "1048588")
		recovers(t, "a write", add)
		expect.NoError(t, storeResult(t.Context(), r, "large", 200_000))
	})
}

func TestRaisingTheSizeLimitFailsNoCall(t *testing.T) {
	onEachResultDriver(t, func(t *testing.T, cfg repository.Config) {
		cfg.Topic = topicName(t)
		cfg.TopicConfig = map[string]string{"max.message.bytes": "2000"}
		r := openReplica(t, cfg)
		busy, stop := context.WithCancel(t.Context())
		defer stop()
		fault := make(chan error, 1)
		go func() {
			var err error
			for n := 0; err == nil && busy.Err() == nil; n++ {
				_, err = r.AddBatch(t.Context(), recordtest.IDs(fmt.Sprint(n, "-"), 3))
			}
			fault <- err
		}()
		setTopicConfig(t, cfg.Topic, "max.message.bytes", "100000")
		recovers(t, "a large result", func(n int) error { return storeResult(t.Context(), r, fmt.Sprint("large-", n), 50_000) })
		stop()
		expect.NoError(t, <-fault)
	})
}

// The broker compresses, which makes random bytes grow, so it refuses a batch that fits by the settings.
func TestAHalvedSizeLimitRecovers(t *testing.T) {
	onEachResultDriver(t, func(t *testing.T, cfg repository.Config) {
		cfg.Topic = topicName(t)
		const limit = 900_000
		cfg.TopicConfig = map[string]string{"max.message.bytes": fmt.Sprint(limit), "compression.type": "gzip"}
		cfg.MaxResultSize = limit
		r := openReplica(t, cfg)
		size := limit - 256
		for r.Stats().ProducersReplaced == 0 { // down to the largest that the client sends
			size -= 16
			if storeResult(t.Context(), r, fmt.Sprint("size-", size), size) == nil {
				t.Fatalf("the broker took %d bytes", size)
			}
		}
		setTopicConfig(t, cfg.Topic, "compression.type", "producer")
		recovers(t, "the result", func(n int) error { return storeResult(t.Context(), r, fmt.Sprint(n), size) })
		if s := r.Stats(); s.Skipped > 0 {
			t.Errorf("%d records were skipped", s.Skipped)
		}
	})
}

func TestLeasesRecoverOnceTheCompactionLagIsRaised(t *testing.T) {
	onEachResultDriver(t, func(t *testing.T, cfg repository.Config) {
		cfg.Topic = topicName(t)
		cfg.TopicConfig = map[string]string{"min.compaction.lag.ms": "0"}
		r := openReplica(t, cfg)
		do := func(int) error {
			_, err := r.Do(t.Context(), "a", func(context.Context) error { return nil })
			return err
		}
		if err := do(0); !errors.Is(err, repository.ErrLeasesUnsafe) {
			t.Fatalf("got %v", err)
		}
		setTopicConfig(t, cfg.Topic, "min.compaction.lag.ms", "3600000")
		recovers(t, "a lease", do)
	})
}

func TestATTLThatTheTopicDoesNotCoverIsRefused(t *testing.T) {
	t.Parallel()
	cfg := repository.Config{Brokers: brokers(t), Topic: topicName(t)}
	expect.NoError(t, openDefault(t, cfg.Topic).Close())
	cfg.TTL = 30 * 24 * time.Hour
	if _, err := repository.Open(t.Context(), cfg); !errors.Is(err, repository.ErrInvalidConfig) || !strings.Contains(err.Error(), "retention.ms=2592000000") {
		t.Errorf("got %v", err)
	}
}
