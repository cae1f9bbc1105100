package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/repository"
)

const (
	// admissionPause is the wait between the tries of a consumer that is not yet admitted.
	admissionPause = 500 * time.Millisecond
	// announcerGrace is how long a stop waits for an announcement that is under way.
	announcerGrace = 5 * time.Second
)

// ErrOtherGroup stops a consumer whose repository, scope or inbox serves another group, before it drops an event.
var ErrOtherGroup = delivery.ErrOtherGroup

// stores returns the stores of IDs that the consumer can see.
func (s *settings) stores() (stores []delivery.Store) {
	if s.deduplicates {
		stores = append(stores, delivery.Store{
			Announce: func(ctx context.Context, group string, shared bool) ([]string, error) {
				return s.repository.Announce(ctx, repository.Group{Name: group, Shared: shared})
			},
			Advice: "Give each group a scope of its own, with repo.Scope or --scope, or a state topic. " +
				"If this group replaces the other, start it once with WithSharedState or --shared-state",
		})
	}
	// Such a target refuses observe mode, and a group that will store nothing must not keep others out.
	if target, ok := s.target.(delivery.StoringTarget); ok && !s.observe {
		store, _ := target.IDStore()
		stores = append(stores, store)
	}
	return stores
}

// announce tells the stores of the group, and stops the consumer if it may not go on. It returns nil if it may.
func (c *Consumer) announce(ctx context.Context) error {
	for _, store := range c.settings.stores() {
		err := c.settings.admission.Ask(ctx, store)
		if err == nil {
			continue
		}
		if ctx.Err() == nil && (errors.Is(err, ErrOtherGroup) || errors.Is(err, ErrFatal) || isFatal(err)) {
			c.fail(err)
		}
		return err
	}
	return nil
}

// awaitAdmission returns once the group may use the stores' IDs, or the consumer is to stop.
// Until then it does not join its group, and so commits nothing.
func (c *Consumer) awaitAdmission(ctx context.Context) {
	for warned := false; ; warned = true {
		err := c.announce(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if !warned {
			c.settings.logger.Warn().Err(err).Msg("cannot check that no other group uses these IDs; waiting for the repository or the inbox")
		}
		if !pause.For(ctx, admissionPause) {
			return
		}
	}
}

// announceLoop closes admitted after awaitAdmission. Then it keeps the group's announcements
// fresh, and stops the consumer if another group takes its IDs over.
func (c *Consumer) announceLoop(ctx context.Context, admitted chan<- struct{}) {
	c.awaitAdmission(ctx)
	close(admitted)
	for pause.For(ctx, delivery.AnnounceInterval) {
		round, cancel := context.WithTimeout(ctx, delivery.AnnounceInterval)
		if err := c.announce(round); err != nil && ctx.Err() == nil {
			c.settings.logger.Debug().Err(err).Msg("cannot announce the group")
		}
		cancel()
	}
}
