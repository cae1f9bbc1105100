package protocol

import (
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// holding is the leases of one round, as their holder sees them.
type HeldLeases struct {
	job       *LeaseBatch
	Positions []int
	claims    []uint64
	// settlement has an op for each position: its add, or else its release.
	Settlement *Call
	// hint is where the next finished position is likely to be.
	hint int

	// renewedAt is a time before the last confirmed claim or renewal was sent.
	// Rivals count from when they read it, so their term always ends later.
	renewedAt time.Duration
	Term      time.Duration
	lost      bool
	// ended is set once the work has returned.
	ended bool
}

func (h *HeldLeases) Deadline() time.Duration {
	return h.renewedAt + h.Term
}

func (h *HeldLeases) RenewalDue() time.Duration {
	return h.renewedAt + h.Term/3
}

// alive reports whether the leases still hold. Once lost they stay lost.
func (h *HeldLeases) alive(now time.Duration) bool {
	h.lost = h.lost || now >= h.Deadline()
	return !h.lost
}

// renew submits a renewal of the leases that are still needed, or returns nil if
// there is nothing left to keep.
func (c *Replica) Renew(h *HeldLeases, now time.Duration) *Call {
	if h.ended || h.job.Epoch != c.Epoch || !h.alive(now) {
		return nil
	}
	renewal := c.newCall(len(h.Positions))
	for n := range h.Positions {
		// An add that failed goes out again only when the work returns.
		if o := &h.Settlement.ops[n]; o.action == 0 || !o.confirmed && h.Settlement.Err != nil {
			c.submitFor(h, n, record.Renew, &renewal.ops[n])
		}
	}
	return renewal
}

// endRenewal extends the term if a renewal made at sentAt was read back within it.
func (c *Replica) EndRenewal(h *HeldLeases, renewal *Call, sentAt, now time.Duration) (extended bool) {
	extended = h.alive(now) && renewal.open == 0 && renewal.Err == nil
	if extended {
		h.renewedAt = sentAt
	}
	c.Leave(renewal)
	return extended
}

// markDone submits the add for a position, even if its lease is lost: the work is
// done either way. It ignores positions that are not held, or already done.
func (c *Replica) MarkDone(h *HeldLeases, position int) {
	n := h.hint
	if n >= len(h.Positions) || h.Positions[n] != position {
		var held bool
		if n, held = slices.BinarySearch(h.Positions, position); !held {
			return
		}
	}
	if h.ended || h.job.outcomes[position] != Unfinished {
		return
	}
	h.hint, h.job.outcomes[position] = n+1, Unstored
	c.submitFor(h, n, record.Add, &h.Settlement.ops[n])
}

// endWork releases the leases whose work is not done.
func (c *Replica) EndWork(h *HeldLeases, now time.Duration) {
	h.ended = true
	if !h.alive(now) {
		c.Counts.LeasesLost++
	}
	for n := range h.Positions {
		if o := &h.Settlement.ops[n]; o.action == 0 {
			c.submitFor(h, n, record.Release, o)
		}
	}
}

func (c *Replica) submitFor(h *HeldLeases, n int, action record.Action, o *op) {
	s := h.job.slots[h.Positions[n]]
	o.action, o.id = action, s.id
	if action != record.Add {
		o.claim = h.claims[n]
	}
	if h.job.Epoch == c.Epoch {
		o.watch = s.watch.share()
		c.submit(o)
	}
}

// endSettlement notes the adds that were stored, and reports whether any was not.
func (c *Replica) EndSettlement(h *HeldLeases) (unstored bool) {
	for n, position := range h.Positions {
		if o := &h.Settlement.ops[n]; o.action == record.Add && o.confirmed {
			h.job.outcomes[position] = Done
		}
	}
	c.Leave(h.Settlement)
	return h.HasUnstored()
}

func (h *HeldLeases) HasUnstored() bool {
	return slices.ContainsFunc(h.Positions, func(position int) bool { return h.job.outcomes[position] == Unstored })
}

// settleAgain submits anew the adds that were not stored. It works across a reset.
func (c *Replica) SettleAgain(h *HeldLeases, now window.Stamp) {
	h.Settlement = c.newCall(len(h.Positions))
	h.Settlement.settling = true
	for n, position := range h.Positions {
		if s := h.job.slots[position]; h.job.outcomes[position] == Unstored {
			o := &h.Settlement.ops[n]
			o.action, o.id, o.watch = record.Add, s.id, c.watch(s.watch.key, now)
			c.submit(o)
		}
	}
}
