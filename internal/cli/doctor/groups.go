package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

const (
	// running is three of the intervals at which a consumer announces itself.
	running = 30 * time.Second
	// maxAnnounced bounds the scopes that are remembered, and the groups of each.
	maxAnnounced = 256
)

// announcements hold when each group last announced itself, by scope and group.
type announcements map[string]map[string]time.Time

func (a announcements) take(r broadcast.Record) {
	if r.Owner == nil {
		return
	}
	groups := a[r.Owner.Scope]
	if groups == nil && len(a) < maxAnnounced {
		groups = map[string]time.Time{}
		a[r.Owner.Scope] = groups
	}
	if last, known := groups[r.Owner.Group]; groups != nil && r.Time.After(last) && (known || len(groups) < maxAnnounced) {
		groups[r.Owner.Group] = r.Time
	}
}

// readRecent finds every running group on a topic that is too busy for the sample to.
// Announcements are all on partition 0.
func (a announcements) readRecent(ctx context.Context, topic *broadcast.Topic, ends []int64, until time.Time) error {
	recent, err := topic.OffsetsAt(ctx, until.Add(-running))
	if err != nil {
		return err
	}
	from := slices.Clone(ends)
	from[0] = min(recent[0], ends[0])
	return topic.Read(ctx, from, ends, func(records []broadcast.Record) error {
		for _, r := range records {
			a.take(r)
		}
		return nil
	})
}

func (e *exam) checkGroups(announced announcements) {
	for _, scope := range slices.Sorted(maps.Keys(announced)) {
		if e.setup.Scope == "" || scope == e.setup.Scope {
			e.checkScope(scope, announced[scope])
		}
	}
}

func (e *exam) checkScope(scope string, lastHeard map[string]time.Time) {
	const fix = "give each group a scope or a state topic of its own, and reprocess what it dropped; if they share on purpose, add --shared-state"
	ids := "the IDs without a scope"
	if scope != "" {
		ids = fmt.Sprintf("the IDs of scope %q", scope)
	}
	groups := slices.Sorted(maps.Keys(lastHeard))
	times := slices.SortedFunc(maps.Values(lastHeard), func(a, b time.Time) int { return b.Compare(a) })
	switch {
	case len(groups) == 1:
		e.ok("groups", "group %q alone uses %s", groups[0], ids)
	case e.setup.SharedState:
		e.ok("groups", "groups %q share %s on purpose", groups, ids)
	case times[0].Sub(times[1]) < running:
		e.add("groups", Fault, fmt.Sprintf("groups %q share %s, so each drops the events that another has handled", groups, ids), fix)
	default:
		e.add("groups", Warning, fmt.Sprintf("groups %q have used %s in turn, which is right only if one replaces the other", groups, ids), fix)
	}
}
