//go:build cgo

package consumer

import (
	"context"
	"time"

	"github.com/seenlog/seenlog/repository"
)

// announceInterval lets a newcomer hear of an idle group within 15 s.
const announceInterval = 10 * time.Second

// announcer is a [Repository] that can tell which groups deduplicate through it.
type announcer interface {
	Announce(ctx context.Context, group string) (others []string, err error)
}

var _, _ announcer = (*repository.Repository)(nil), (*repository.Scope)(nil)

// announceLoop warns once of each other group. It does not stop the consumer, since a renamed
// group shares its predecessor's IDs on purpose.
func (s *settings) announceLoop(ctx context.Context) {
	repo, ok := s.repository.(announcer)
	if !ok {
		return
	}
	warned := map[string]bool{}
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, announceInterval)
		others, err := repo.Announce(round, s.group)
		if err != nil && ctx.Err() == nil {
			s.logger.Debug().Err(err).Msg("cannot announce the group on the state topic")
		}
		for _, other := range others {
			if !s.sharedState && !warned[other] {
				warned[other] = true
				s.logger.Warn().Str("other_group", other).Msg("another group has used these IDs, so each drops the events " +
					"that the other has handled; give each group its own scope or state topic, unless one replaces the other")
			}
		}
		<-round.Done()
		cancel()
	}
}
