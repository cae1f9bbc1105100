package repository

import (
	"context"
	"fmt"

	"github.com/seenlog/seenlog/broadcast"
)

// maxGroupLength bounds the name that is announced. A longer one is cut.
const maxGroupLength = 512

// Announce records that a consumer group deduplicates through this repository, and
// returns the other groups that have done the same, as far back as this replica has
// read. Each of them drops the events that another has handled, which is right only
// if one replaces the other. Package consumer calls it every ten seconds.
func (r *Repository) Announce(ctx context.Context, group string) (others []string, err error) {
	return r.announceGroup(ctx, "", group)
}

func (r *Repository) announceGroup(ctx context.Context, scope, group string) ([]string, error) {
	if group == "" {
		return nil, fmt.Errorf("%w: the group to announce has no name", ErrInvalidConfig)
	}
	owner := broadcast.Owner{Group: group[:min(len(group), maxGroupLength)], Scope: scope}
	if err := r.enterToWrite(ctx); err != nil {
		return nil, err
	}
	defer r.leave()
	if err := r.awaitRoom(ctx); err != nil {
		return nil, r.failure("announce on", err)
	}
	k := r.core.Announce(owner)
	defer r.core.Leave(k)
	if err := r.await(ctx, k); err != nil {
		return nil, r.failure("announce on", err)
	}
	return r.core.OtherGroups(owner), nil
}
