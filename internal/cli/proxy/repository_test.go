package proxy

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/repository"
)

// scripted gives each of its stats in turn, and the last for good.
type scripted []repository.Stats

func (s *scripted) Stats() repository.Stats {
	now := (*s)[0]
	if len(*s) > 1 {
		*s = (*s)[1:]
	}
	return now
}

func (*scripted) Sync(context.Context) error { return repository.ErrNewerFormat }

func TestWatchWarnsOnlyIfTheCapacityCutsTheWindowShort(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for horizon, want := range map[time.Duration]bool{0: false, 6 * time.Hour: true, 25 * time.Hour: false} {
		var log strings.Builder
		err := Watch(ended, &scripted{{CacheCapacity: 100, Evictions: 1, Horizon: horizon}}, 24*time.Hour, zerolog.New(&log))
		if err != nil || strings.Contains(log.String(), `"capacity_needed":400,`) != want || !want && log.Len() > 0 {
			t.Errorf("a horizon of %v gave %v and %q", horizon, err, &log)
		}
	}
}

func TestWatchEndsWithAFailedRepository(t *testing.T) {
	if err := Watch(t.Context(), &scripted{{State: repository.StateFailed}}, 0, zerolog.Nop()); !errors.Is(err, repository.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestAwaitStored(t *testing.T) {
	late := &scripted{{Unstored: 2}, {Unstored: 1}, {}}
	if err := AwaitStored(late, time.Minute); err != nil || len(*late) != 1 {
		t.Errorf("got %v with %v to come", err, *late)
	}
	if err := AwaitStored(&scripted{{Unstored: 2}}, time.Millisecond); err == nil {
		t.Error("unstored responses were dropped in silence")
	}
}
