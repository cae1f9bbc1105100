package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/delivery"
)

const (
	// The value is the name of the consumer group that was admitted last, and a scope has one such row. Its
	// time is ahead of the group's IDs, so it is purged after them, and then the scope is free.
	groupKind = "group1"
	// groupLead is how far ahead that time is set, once half of that is used up.
	groupLead = time.Hour
	// longestGroup is where a name is cut, as in a repository.
	longestGroup = 512

	lockGroup = "SELECT pg_advisory_xact_lock(%d)"
)

func (in *Inbox[Tx]) store() delivery.Store {
	return delivery.Store{
		Announce: in.announceGroup,
		Advice: fmt.Sprintf("Give each group an inbox Scope of its own, in place of %q. "+
			"If this group replaces the other, start it once with WithSharedState", in.config.Scope),
	}
}

// announceGroup records that a group uses the scope, or returns the other group that does. Of two
// groups that ask at once, one is admitted.
func (in *Inbox[Tx]) announceGroup(ctx context.Context, group string, shared bool) (others []string, err error) {
	group = group[:min(len(group), longestGroup)]
	err = in.maintain(ctx, withoutStandby, func(ctx context.Context, tx Tx) error {
		// Nearly every call ends here with no lock, so a frozen replica does not hold the others up.
		rows, now, err := in.announcements(ctx, tx, groupKind)
		if err != nil || len(rows) == 1 && rows[0].value == group && rows[0].at.Sub(now) > groupLead/2 {
			return err
		}
		if err := in.driver.Exec(ctx, tx, fmt.Sprintf(lockGroup, in.lockKey())); err != nil {
			return err
		}
		if rows, now, err = in.announcements(ctx, tx, groupKind); err != nil {
			return err
		}
		for _, row := range rows {
			if row.value != group && !shared {
				others = append(others, row.value)
			}
		}
		if others != nil {
			return nil
		}
		if err := in.withdraw(ctx, tx, groupKind); err != nil {
			return err
		}
		return in.announce(ctx, tx, groupKind, announcement{group, now.Add(groupLead)})
	})
	switch {
	case err == nil:
		return others, nil
	case isLasting(err):
		return nil, in.fatal(err)
	}
	return nil, fmt.Errorf("announce the group in the inbox %s: %w", in.table, err)
}

// lockKey names the advisory lock of the scope's group. Every release must compute the same.
func (in *Inbox[Tx]) lockKey() int64 {
	sum := sha256.Sum256([]byte(in.table + in.config.Scope))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// admit returns nil if the group that read a record may use the scope. The consumer has asked before it
// joined only if no wrapper hides the target from it, so no ID is claimed without a recent answer here.
func (in *Inbox[Tx]) admit(ctx context.Context, record *consumer.Record) error {
	admission := (*delivery.Handle)(record).Record().Admission
	if admission == nil {
		return nil
	}
	select {
	case in.admitting <- struct{}{}:
		defer func() { <-in.admitting }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	maps.DeleteFunc(in.admitted, func(_ *delivery.Admission, at time.Time) bool { return time.Since(at) > delivery.AnnounceInterval })
	if _, recent := in.admitted[admission]; recent {
		return nil
	}
	err := admission.Ask(ctx, in.store())
	switch {
	case err == nil:
		in.admitted[admission] = time.Now()
	case errors.Is(err, consumer.ErrOtherGroup):
		err = in.fatal(err)
		admission.Refuse(err)
	}
	return err
}
