package repository

import (
	"slices"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// job is one DoBatch. It works through its IDs in order, in rounds: claim a run,
// hold what was won up to the first loss, work, settle.
type job struct {
	slots    []slot
	outcomes []Outcome
	// next is the first position that was neither offered nor found a duplicate.
	next  int
	epoch int
	// claimed maps the ops of the current claim to positions.
	claimed []int
	// setbacks counts the rounds in a row that got nowhere.
	setbacks int
	// wake is signalled when the lease that the job waits for may have ended.
	wake chan struct{}
}

type slot struct {
	id string
	// watch spans the whole job, so that no add is missed while it waits.
	watch *watch
	// first is the position at which the ID first came.
	first int
}

func (c *core) startJob(ids []string, keys []fingerprint, outcomes []Outcome, now stamp) *job {
	j := &job{slots: make([]slot, len(ids)), outcomes: outcomes, epoch: c.epoch, wake: make(chan struct{}, 1)}
	c.visits++
	for i, key := range keys {
		if c.cache.touch(key, now) {
			j.slots[i].first = i
			c.markDuplicate(j, i)
			continue
		}
		w := c.watchUncached(key)
		j.slots[i] = slot{ids[i], w, c.firstPosition(w, i)}
	}
	return j
}

func (c *core) markDuplicate(j *job, position int) {
	j.outcomes[position] = Duplicate
	c.counts.duplicates++
}

// needsClaim reports whether a position is still to be run, as far as is known.
func (c *core) needsClaim(j *job, position int, now stamp) bool {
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
func (c *core) advance(j *job, now stamp) bool {
	for j.next < len(j.slots) && !c.needsClaim(j, j.next, now) {
		j.next++
	}
	return j.next < len(j.slots)
}

// contestedUntil returns when to look at an ID again, if a rival has it now.
func (c *core) contestedUntil(w *watch, now time.Duration) (time.Duration, bool) {
	if w.claimant != nil {
		return now + c.term, true
	}
	until := c.leases.liveUntil(w.key)
	return until, until > now
}

// claimNext claims the next run of IDs, which ends before the first that a rival
// has. If that is the very next, it returns no call but the time until which to
// wait for j.wake.
func (c *core) claimNext(j *job, now instant) (claim *call, waitUntil time.Duration) {
	limit := maxRound
	if j.setbacks > 1 { // two batches can keep winning each other's later IDs
		limit = 1
	}
	j.claimed = slices.Grow(j.claimed[:0], min(limit, len(j.slots)-j.next))
	for i := j.next; i < len(j.slots) && len(j.claimed) < limit; i++ {
		if !c.needsClaim(j, i, now.wall) {
			continue
		}
		w := j.slots[i].watch
		if until, contested := c.contestedUntil(w, now.mono); contested {
			if len(j.claimed) > 0 {
				break
			}
			if !slices.Contains(w.waiters, j.wake) {
				w.waiters = append(w.waiters, j.wake)
			}
			return nil, until
		}
		j.claimed = append(j.claimed, i)
	}

	claim = c.newCall(len(j.claimed))
	for n, i := range j.claimed {
		o := &claim.ops[n]
		o.action, o.id, o.watch = broadcast.Claim, j.slots[i].id, j.slots[i].watch.share()
		o.watch.claimant = o
		c.submit(o)
	}
	return claim, 0
}

// collect ends a claim that was made at claimedAt, and returns the leases to work
// under, or nil. Wins after the first loss are released, since the job will wait
// for that ID and must hold nothing while it does.
func (c *core) collect(j *job, claim *call, claimedAt time.Duration, now instant) *holding {
	defer c.leave(claim)
	if claim.epoch != c.epoch {
		return nil
	}
	h := &holding{job: j, renewedAt: claimedAt, term: c.term}
	h.positions, h.claims = make([]int, 0, len(j.claimed)), make([]uint64, 0, len(j.claimed))
	stopped := claim.open > 0 || claim.err != nil || !h.alive(now.mono)
	before := j.next
	for n, i := range j.claimed {
		o := &claim.ops[n]
		wanted := c.needsClaim(j, i, now.wall)
		stopped = stopped || wanted && !o.result
		switch {
		case wanted && !stopped:
			h.positions, h.claims = append(h.positions, i), append(h.claims, o.claim)
		case o.result:
			c.releaseUnused(o)
		}
		if !stopped {
			j.next = i + 1
		}
	}
	if j.setbacks++; j.next > before {
		j.setbacks = 0
	}
	if len(h.positions) == 0 {
		return nil
	}
	h.settlement = c.newCall(len(h.positions))
	h.settlement.settling = true
	return h
}

// endJob gives repeats the fate of their ID's first position, and stops watching.
func (c *core) endJob(j *job) {
	for i, s := range j.slots {
		if s.first != i && (j.outcomes[s.first] == Done || j.outcomes[s.first] == Duplicate) {
			c.markDuplicate(j, i)
		}
		if w := s.watch; w != nil {
			w.waiters = slices.DeleteFunc(w.waiters, func(wake chan struct{}) bool { return wake == j.wake })
			c.unwatch(w, j.epoch)
		}
	}
}
