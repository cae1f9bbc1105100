package history

import (
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/seenlog/seenlog/internal/record"
)

const (
	// trustPeriod is how old an answer from memory may be without Strict.
	trustPeriod = 10 * time.Second
	// closeLimit is how long a producer that was given up may take to close.
	closeLimit = 10 * time.Second
	// clockSlack covers timestamps in whole milliseconds, from a clock other than the journals'.
	clockSlack = 10 * time.Millisecond
)

// bounds works out what each call may have seen, when it may have taken effect,
// and which faults could have touched it. The model has no other source of excuses.
type bounds struct {
	Rules
	faults   []Fault
	replicas map[uint16]*timeline
}

// callOf turns a call's last event into all that is known without its ID's other calls.
func (b bounds) callOf(e Event) *call {
	c := &call{
		key: e.Key, kind: e.Kind, result: e.Result, process: e.Process, began: e.Began, returned: e.At,
		effect: span{e.Began, e.At}, readUpTo: b.replicas[e.Process].readUpTo(e.Began), read: e.At,
		expiring: -Never, expired: -Never, crowded: -Never,
	}
	if e.Kind == AddBatch {
		c.kind = Add
	}
	if e.Result == Pending {
		c.result, c.returned = Unknown, Never
	}
	switch {
	case c.result == Unknown && c.kind == Contains:
		c.result = Failed
	case c.result == Unknown:
		c.effect.to, c.read = b.lastChance(c)
	}
	return c
}

// lastChance returns by when a record of unknown outcome was stored if it ever was,
// and by when its replica had read it.
func (b bounds) lastChance(c *call) (stored, read time.Duration) {
	t := b.replicas[c.process]
	// A producer keeps its order, so a later Sync's markers settle the matter.
	settled := t.readBy(c.returned)
	orphaned, found := t.last(span{c.readUpTo, settled}, func(e Event) bool { return e.Kind != Gap })
	for _, f := range b.faults {
		if settled == Never && f.Effect == Kills && f.Process == c.process {
			orphaned, found = f.Start, true
		}
	}
	if !found {
		return settled, settled
	}
	// The record of a producer that is gone can be held up for as long as the faults of that time.
	stored = orphaned
	for _, f := range b.faults {
		if f.Start <= orphaned {
			stored = max(stored, f.Recovered)
		}
	}
	stored += closeLimit
	if settled != Never {
		stored = max(stored, settled)
	}
	return stored, t.readBy(stored)
}

// historyOf completes an ID's calls, and adds the clears and rebuilds that bear on them.
func (b bounds) historyOf(key uint32, calls, clears []*call) idHistory {
	h := slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return c.result == Failed })
	life := span{calls[0].began, 0}
	for _, c := range h {
		life.to = max(life.to, c.effect.to)
	}
	for _, c := range clears {
		if c.result != Failed && c.effect.overlaps(life) {
			h = append(h, new(*c))
		}
	}
	failedAdds := slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return c.kind != Add || c.answered() })
	h = append(h, b.rebuildsAfter(failedAdds, life)...)
	slices.SortStableFunc(h, byBeginning)

	bits := map[uint16]replicaSet{}
	for i, c := range h {
		if _, known := bits[c.process]; !known {
			bits[c.process] = 1 << len(bits)
		}
		c.index, c.replica = i, bits[c.process]
	}
	home := record.HomePartition(strconv.FormatUint(uint64(key), 10), b.Partitions)
	for _, c := range h {
		for _, failed := range failedAdds {
			if failed.process == c.process {
				c.afterFailure = c.afterFailure || failed.began <= c.returned
				c.besideFailure = c.besideFailure || span{failed.began, failed.returned}.overlaps(span{c.began, c.returned})
				c.doubtful = c.doubtful || b.skipped(c.process, home, span{failed.began, c.returned})
			}
			if b.mayHide(c, failed, home) {
				c.hiddenFrom |= bits[failed.process]
			}
		}
		b.backdate(c, h)
		b.markWindow(c, h)
	}
	return h
}

// rebuildsAfter returns, as calls, the rebuilds that could make a replica forget a win.
func (b bounds) rebuildsAfter(failedAdds []*call, life span) (rebuilds []*call) {
	for process, t := range b.replicas {
		first := slices.IndexFunc(failedAdds, func(c *call) bool { return c.process == process })
		if first < 0 {
			continue
		}
		for _, e := range t.mishaps {
			if e.Kind == Rebuild && failedAdds[first].began <= e.At && e.At <= life.to {
				e.Began, e.At = e.At, t.readBy(e.At)
				rebuilds = append(rebuilds, b.callOf(e))
			}
		}
	}
	return rebuilds
}

// mayHide reports whether the replica of a failed Add skipped part of the ID's
// partition while it had yet to read a call's record: that Add's own, or one that
// would undo its win.
func (b bounds) mayHide(c, failed *call, home int32) bool {
	if !b.Compacted || failed.result != Unknown || c != failed && c.kind != Remove && c.kind != Clear {
		return false
	}
	unread := span{c.began, c.read}
	if c.process != failed.process {
		unread.to = b.replicas[failed.process].readBy(c.effect.to)
	}
	return b.skipped(failed.process, home, unread)
}

func (b bounds) skipped(process uint16, partition int32, during span) bool {
	_, found := b.replicas[process].last(during, func(e Event) bool {
		return e.Kind == Rebuild || e.Kind == Gap && int32(e.Key) == partition
	})
	return found
}

// backdate lets an answer that may come from memory be as old as the default mode
// allows: no older than the last Sync, the trust period, or the replica's own calls.
func (b bounds) backdate(c *call, h idHistory) {
	if b.Strict {
		return
	}
	c.tracked = true
	if !c.answered() || c.kind != Contains && (c.kind != Add || c.result == True && !c.afterFailure) {
		return
	}
	c.effect.from = max(c.readUpTo, c.began-trustPeriod)
	c.ownEarlier, c.allEarlier = new(big.Int), new(big.Int)
	for i, earlier := range h {
		if earlier.effect.to < c.began {
			c.allEarlier.SetBit(c.allEarlier, i, 1)
			if earlier.process == c.process && earlier.answered() {
				c.ownEarlier.SetBit(c.ownEarlier, i, 1)
			}
		}
	}
}

// markWindow says which adds the call's replica may have forgotten, and which it must have.
func (b bounds) markWindow(c *call, h idHistory) {
	if b.TTL > 0 || b.Capacity > 0 {
		c.stamp, c.doubtful = span{c.began, c.effect.to}, true
	}
	if b.TTL > 0 {
		c.expiring, c.expired = c.effect.to-b.TTL+clockSlack, c.effect.from-b.TTL-clockSlack
	}
	if c.crowded == -Never {
		return
	}
	// An Add makes the ID its replica's most recent, which a rebuild forgets.
	since, _ := b.replicas[c.process].last(span{0, c.effect.to}, func(e Event) bool { return e.Kind == Rebuild })
	if slices.ContainsFunc(h, func(hit *call) bool {
		return hit.process == c.process && hit.kind == Add && hit.answered() && hit.returned < c.began &&
			hit.readUpTo > max(since, c.crowded)
	}) {
		c.crowded = -Never
	}
}
