package consumer

import "sync"

// unanswered knows, with CommitManual, which open batch of this member has each ID. A copy of a
// record that awaits its answer is parked there. Left to wait for the lease, it would stall its
// partition, and with it the records that the caller may want before it answers.
//
// A nil *unanswered parks nothing.
type unanswered struct {
	mu      sync.Mutex
	holders map[string]holder
}

type holder struct {
	batch     *batch
	position  int
	delivered bool
}

// parked is a copy that goes back to its partition when the original's batch ends.
type parked struct {
	partition *partition
	entry     *entry
}

// admit fills b from entries and gives back the rest. It stops at an ID that another batch has yet
// to deliver, and if b is then empty returns a channel to wait on.
func (u *unanswered) admit(b *batch, entries []*entry) (blocked <-chan struct{}) {
	if u == nil || entries[0].duplicate {
		b.entries = entries
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for i, e := range entries {
		h, taken := u.holders[e.id]
		switch {
		case !taken:
			u.holders[e.id] = holder{batch: b, position: len(b.entries)}
			b.entries = append(b.entries, e)
		case h.batch == b:
			b.entries = append(b.entries, e)
		case h.delivered && (!b.consumer.settings.observe || e.handled.Load()):
			e.covered.Store(true)
			h.batch.copies = append(h.batch.copies, parked{b.partition, e})
		default:
			e.duplicate = h.delivered
			b.giveBack(entries[i:]...)
			if len(b.entries) == 0 {
				return h.batch.delivered
			}
			return nil
		}
	}
	return nil
}

// withdraw ends b's deliveries, which reached so many of its entries.
func (u *unanswered) withdraw(b *batch, reached int) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, e := range b.entries {
		switch h := u.holders[e.id]; {
		case h.batch != b:
		case h.position < reached:
			h.delivered = true
			u.holders[e.id] = h
		default:
			delete(u.holders, e.id)
		}
	}
}

// dismiss forgets b, and returns its parked copies, which are to be looked at again.
func (u *unanswered) dismiss(b *batch) map[*partition][]*entry {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, e := range b.entries {
		if u.holders[e.id].batch == b {
			delete(u.holders, e.id)
		}
	}
	copies := map[*partition][]*entry{}
	for _, c := range b.copies {
		copies[c.partition] = append(copies[c.partition], c.entry)
	}
	return copies
}
