package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/repository"
)

func TestFilterWorksWhereNothingCanBeWritten(t *testing.T) {
	t.Parallel()
	topic, noDir := newStateTopic(t), writeFile(t, "")
	topic.run(t, "add", "-q", "a").expect(t, exitOK, "")
	filter := exec.CommandContext(t.Context(), os.Args[0], topic.args("filter", "-q")...)
	filter.Env, filter.Stdin = append(os.Environ(), "XDG_CACHE_HOME="+noDir, "TMPDIR="+noDir), strings.NewReader("a\nb\nb\n")
	if got, err := filter.CombinedOutput(); string(got) != "b\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNoWorkStartsOnceAnIDWasEvictedTooSoon(t *testing.T) {
	t.Parallel()
	repo := newStateTopic(t).replica(t, repository.Config{})
	for name, c := range map[string]struct {
		stats    repository.Stats
		lifetime time.Duration
		want     error
	}{
		"none evicted": {repository.Stats{}, time.Hour, nil},
		"expired":      {repository.Stats{Evictions: 1, Horizon: time.Hour}, time.Hour, nil},
		"too soon":     {repository.Stats{Evictions: 1, Horizon: time.Minute}, time.Hour, errOutOfRoom},
		"kept forever": {repository.Stats{Evictions: 1, Horizon: time.Hour}, 0, errOutOfRoom},
	} {
		var told error
		store := unforgetting{repo, func() repository.Stats { return c.stats }, c.lifetime, func(err error) { told = err }}
		_, err := store.DoBatch(t.Context(), []string{name}, func(_ context.Context, held []int, done func(int)) error {
			done(held[0])
			return nil
		})
		ran, lookErr := repo.Contains(t.Context(), name)
		expect.NoError(t, lookErr)
		if !errors.Is(err, c.want) || !errors.Is(told, c.want) || ran != (c.want == nil) {
			t.Errorf("%s: got %v and %v, and the work ran: %v", name, err, told, ran)
		}
		if _, err := store.Do(t.Context(), name+" alone", func(context.Context) error { return nil }); !errors.Is(err, c.want) {
			t.Errorf("%s: Do gave %v", name, err)
		}
	}
}
