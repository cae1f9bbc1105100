package protocol

import (
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// job is one DoBatch. It works through its IDs in order, in rounds: claim a run,
// hold what was won up to the first loss, work, settle.
type LeaseBatch struct {
	slots    []slot
	outcomes []Outcome
	// next is the first position that was neither offered nor found a duplicate.
	next  int
	Epoch int
	// claimed maps the ops of the current claim to positions.
	claimed []int
	// setbacks counts the rounds in a row that got nowhere.
	Setbacks int
	// wake is signalled when the lease that the job waits for may have ended.
	Wake chan struct{}
}

type slot struct {
	id string
	// watch spans the whole job, so that no add is missed while it waits.
	watch *watch
	// first is the position at which the ID first came.
	first int
}

func (c *Replica) StartBatch(ids []string, keys []window.Key, outcomes []Outcome, now window.Stamp) *LeaseBatch {
	j := &LeaseBatch{slots: make([]slot, len(ids)), outcomes: outcomes, Epoch: c.Epoch, Wake: make(chan struct{}, 1)}
	c.visits++
	for i, key := range keys {
		if c.touchCache(key, now) {
			j.slots[i].first = i
			c.markDuplicate(j, i)
			continue
		}
		w := c.watchUncached(key)
		j.slots[i] = slot{ids[i], w, c.firstPosition(w, i)}
	}
	return j
}

func (c *Replica) markDuplicate(j *LeaseBatch, position int) {
	j.outcomes[position] = Duplicate
	c.Counts.Duplicates++
}

// needsClaim reports whether a position is still to be run, as far as is known.
func (c *Replica) needsClaim(j *LeaseBatch, position int, now window.Stamp) bool {
	s := &j.slots[position]
	if j.outcomes[position] != Unfinished || s.first != position {
		return false
	}
	if c.holds(s.watch, now) {
		c.markDuplicate(j, position)
		return false
	}
	return true
}

// advance passes the positions that need nothing, and reports whether any remain.
func (c *Replica) Advance(j *LeaseBatch, now window.Stamp) bool {
	for j.next < len(j.slots) && !c.needsClaim(j, j.next, now) {
		j.next++
	}
	return j.next < len(j.slots)
}

// contestedUntil returns when to look at an ID again, if a rival has it now.
func (c *Replica) contestedUntil(w *watch, now time.Duration) (time.Duration, bool) {
	if w.claimant != nil {
		return now + c.term, true
	}
	until := c.leases.liveUntil(w.key)
	return until, until > now
}

// claimNext claims the next run of IDs, which ends before the first that a rival
// has. If that is the very next, it returns no call but the time until which to
// wait for j.wake.
func (c *Replica) ClaimNext(j *LeaseBatch, now Instant) (claim *Call, waitUntil time.Duration) {
	limit := MaxRound
	if j.Setbacks > 1 { // two batches can keep winning each other's later IDs
		limit = 1
	}
	j.claimed = slices.Grow(j.claimed[:0], min(limit, len(j.slots)-j.next))
	for i := j.next; i < len(j.slots) && len(j.claimed) < limit; i++ {
		if !c.needsClaim(j, i, now.Wall) {
			continue
		}
		w := j.slots[i].watch
		if until, contested := c.contestedUntil(w, now.Mono); contested {
			if len(j.claimed) > 0 {
				break
			}
			if !slices.Contains(w.waiters, j.Wake) {
				w.waiters = append(w.waiters, j.Wake)
			}
			return nil, until
		}
		j.claimed = append(j.claimed, i)
	}

	claim = c.newCall(len(j.claimed))
	for n, i := range j.claimed {
		o := &claim.ops[n]
		o.action, o.id, o.watch = record.Claim, j.slots[i].id, j.slots[i].watch.share()
		o.watch.claimant = o
		c.submit(o)
	}
	return claim, 0
}

// collect ends a claim that was made at claimedAt, and returns the leases to work
// under, or nil. Wins after the first loss are released, since the job will wait
// for that ID and must hold nothing while it does.
func (c *Replica) Collect(j *LeaseBatch, claim *Call, claimedAt time.Duration, now Instant) *HeldLeases {
	defer c.Leave(claim)
	if claim.Epoch != c.Epoch {
		return nil
	}
	h := &HeldLeases{job: j, renewedAt: claimedAt, Term: c.term}
	h.Positions, h.claims = make([]int, 0, len(j.claimed)), make([]uint64, 0, len(j.claimed))
	stopped := claim.open > 0 || claim.Err != nil || !h.alive(now.Mono)
	before := j.next
	for n, i := range j.claimed {
		o := &claim.ops[n]
		wanted := c.needsClaim(j, i, now.Wall)
		stopped = stopped || wanted && !o.result
		switch {
		case wanted && !stopped:
			h.Positions, h.claims = append(h.Positions, i), append(h.claims, o.claim)
		case o.result:
			c.releaseUnused(o)
		}
		if !stopped {
			j.next = i + 1
		}
	}
	if j.Setbacks++; j.next > before {
		j.Setbacks = 0
	}
	if len(h.Positions) == 0 {
		return nil
	}
	h.Settlement = c.newCall(len(h.Positions))
	h.Settlement.settling = true
	return h
}

// endJob gives repeats the fate of their ID's first position, and stops watching.
func (c *Replica) EndBatch(j *LeaseBatch) {
	for i, s := range j.slots {
		if s.first != i && (j.outcomes[s.first] == Done || j.outcomes[s.first] == Duplicate) {
			c.markDuplicate(j, i)
		}
		if w := s.watch; w != nil {
			w.waiters = slices.DeleteFunc(w.waiters, func(wake chan struct{}) bool { return wake == j.Wake })
			c.unwatch(w, j.Epoch)
		}
	}
}
