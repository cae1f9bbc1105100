//go:build cgo

package consumer

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// flakyAnnouncer hangs, then fails, and from then on knows of another group.
type flakyAnnouncer struct {
	noRepository
	calls atomic.Int64
}

func (f *flakyAnnouncer) Announce(ctx context.Context, _ string) ([]string, error) {
	switch f.calls.Add(1) {
	case 1:
		<-ctx.Done()
		return nil, ctx.Err()
	case 2:
		return nil, errors.New("refused")
	}
	return []string{"mailing"}, nil
}

func TestAnnouncingOutlastsFaultsAndWarnsOnce(t *testing.T) {
	for shared, warnings := range map[bool]int{false: 1, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			var log recordtest.Log
			repo := &flakyAnnouncer{}
			go (&settings{repository: repo, sharedState: shared, logger: zerolog.New(&log)}).announceLoop(t.Context())
			time.Sleep(45 * time.Second)
			if calls, warned := repo.calls.Load(), log.Count(`"other_group":"mailing"`); calls != 5 || warned != warnings {
				t.Errorf("shared=%v: %d announcements and %d warnings, want 5 and %d", shared, calls, warned, warnings)
			}
		})
	}
}
