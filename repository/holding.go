package repository

import (
	"slices"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// holding is the leases of one round, as their holder sees them.
type holding struct {
	job       *job
	positions []int
	claims    []uint64
	// settlement has an op for each position: its add, or else its release.
	settlement *call
	// hint is where the next finished position is likely to be.
	hint int

	// renewedAt is a time before the last confirmed claim or renewal was sent.
	// Rivals count from when they read it, so their term always ends later.
	renewedAt time.Duration
	term      time.Duration
	lost      bool
	// ended is set once the work has returned.
	ended bool
}

func (h *holding) deadline() time.Duration {
	return h.renewedAt + h.term
}

func (h *holding) renewalDue() time.Duration {
	return h.renewedAt + h.term/3
}

// alive reports whether the leases still hold. Once lost they stay lost.
func (h *holding) alive(now time.Duration) bool {
	h.lost = h.lost || now >= h.deadline()
	return !h.lost
}

// renew submits a renewal of the leases that are still needed, or returns nil if
// there is nothing left to keep.
func (c *core) renew(h *holding, now time.Duration) *call {
	if h.ended || h.job.epoch != c.epoch || !h.alive(now) {
		return nil
	}
	renewal := c.newCall(len(h.positions))
	for n := range h.positions {
		// An add that failed goes out again only when the work returns.
		if o := &h.settlement.ops[n]; o.action == 0 || !o.confirmed && h.settlement.err != nil {
			c.submitFor(h, n, broadcast.Renew, &renewal.ops[n])
		}
	}
	return renewal
}

// endRenewal extends the term if a renewal made at sentAt was read back within it.
func (c *core) endRenewal(h *holding, renewal *call, sentAt, now time.Duration) (extended bool) {
	extended = h.alive(now) && renewal.open == 0 && renewal.err == nil
	if extended {
		h.renewedAt = sentAt
	}
	c.leave(renewal)
	return extended
}

// markDone submits the add for a position, even if its lease is lost: the work is
// done either way. It ignores positions that are not held, or already done.
func (c *core) markDone(h *holding, position int) {
	n := h.hint
	if n >= len(h.positions) || h.positions[n] != position {
		var held bool
		if n, held = slices.BinarySearch(h.positions, position); !held {
			return
		}
	}
	if h.ended || h.job.outcomes[position] != Unfinished {
		return
	}
	h.hint, h.job.outcomes[position] = n+1, Unstored
	c.submitFor(h, n, broadcast.Add, &h.settlement.ops[n])
}

// endWork releases the leases whose work is not done.
func (c *core) endWork(h *holding, now time.Duration) {
	h.ended = true
	if !h.alive(now) {
		c.counts.leasesLost++
	}
	for n := range h.positions {
		if o := &h.settlement.ops[n]; o.action == 0 {
			c.submitFor(h, n, broadcast.Release, o)
		}
	}
}

func (c *core) submitFor(h *holding, n int, action broadcast.Action, o *op) {
	s := h.job.slots[h.positions[n]]
	o.action, o.id = action, s.id
	if action != broadcast.Add {
		o.claim = h.claims[n]
	}
	if h.job.epoch == c.epoch {
		o.watch = s.watch.share()
		c.submit(o)
	}
}

// endSettlement notes the adds that were stored, and reports whether any was not.
func (c *core) endSettlement(h *holding) (unstored bool) {
	for n, position := range h.positions {
		if o := &h.settlement.ops[n]; o.action == broadcast.Add && o.confirmed {
			h.job.outcomes[position] = Done
		}
	}
	c.leave(h.settlement)
	return h.hasUnstored()
}

func (h *holding) hasUnstored() bool {
	return slices.ContainsFunc(h.positions, func(position int) bool { return h.job.outcomes[position] == Unstored })
}

// settleAgain submits anew the adds that were not stored. It works across a reset.
func (c *core) settleAgain(h *holding, now stamp) {
	h.settlement = c.newCall(len(h.positions))
	h.settlement.settling = true
	for n, position := range h.positions {
		if s := h.job.slots[position]; h.job.outcomes[position] == Unstored {
			o := &h.settlement.ops[n]
			o.action, o.id, o.watch = broadcast.Add, s.id, c.watch(s.watch.key, now)
			c.submit(o)
		}
	}
}
