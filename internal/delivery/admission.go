package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// AnnounceInterval is how often a group that was admitted asks again, since another may have taken its IDs over.
const AnnounceInterval = 10 * time.Second

// ErrOtherGroup says that a store of IDs serves another consumer group.
var ErrOtherGroup = errors.New("another consumer group uses these IDs")

// Store is where IDs are kept for one consumer group: a repository, or an inbox.
type Store struct {
	// Announce records that a group uses the IDs, or else returns the other groups that do. A shared
	// group is always recorded.
	Announce func(ctx context.Context, group string, shared bool) (others []string, err error)
	// Advice says how to keep two groups apart, and how to rename one.
	Advice string
}

// StoringTarget is a target that keeps IDs itself, so that the consumer can ask its store before it joins.
// A wrapper hides this, so such a target also asks through [Record.Admission].
type StoringTarget interface {
	// IDStore also tells whether the target needs only the record, and neither msg nor fields.
	IDStore() (store Store, readsRecord bool)
}

// Admission is one consumer's right to use stores of IDs. It is safe for concurrent use.
type Admission struct {
	Group string
	// Shared says that the group uses other groups' IDs on purpose.
	Shared bool

	refusal atomic.Pointer[error]
}

// Ask returns nil if the group may use the store's IDs, and [ErrOtherGroup] if they are another's.
func (a *Admission) Ask(ctx context.Context, store Store) error {
	others, err := store.Announce(ctx, a.Group, a.Shared)
	if err != nil || len(others) == 0 {
		return err
	}
	return fmt.Errorf("%w: group %q would drop every event that %q handled. %s", ErrOtherGroup, a.Group, others, store.Advice)
}

// Refuse stops the consumer with a target's error, even if a wrapper swallows or rewords that.
func (a *Admission) Refuse(err error) { a.refusal.Store(&err) }

// Refusal returns the error of [Admission.Refuse], or nil.
func (a *Admission) Refusal() error {
	if refusal := a.refusal.Load(); refusal != nil {
		return *refusal
	}
	return nil
}
