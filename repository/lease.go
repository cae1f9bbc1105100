package repository

import (
	"slices"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// Past these bounds leases are tracked coarsely, which can only make callers wait longer.
const (
	maxLeasedIDs   = 1 << 20
	maxLeasesPerID = 32
)

// lease is a claim as other callers see it: live, won or not, until its term has
// passed since they read it, it is released, or the ID is added.
type lease struct {
	claim broadcast.Token
	until time.Duration
}

// leaseSet holds the leases on one ID.
type leaseSet []lease

func (s leaseSet) with(l lease) leaseSet {
	i := slices.IndexFunc(s, func(other lease) bool { return other.claim == l.claim })
	switch {
	case i >= 0:
		s[i].until = max(s[i].until, l.until)
	case len(s) < maxLeasesPerID:
		s = append(s, l)
	default: // the zero token is never released
		s[0] = lease{until: max(s[0].until, l.until)}
	}
	return s
}

func (s leaseSet) without(claim broadcast.Token) leaseSet {
	return slices.DeleteFunc(s, func(l lease) bool { return l.claim == claim })
}

// leaseTable holds the leases that this replica has read.
type leaseTable struct {
	byID table[leaseSet]
	// overflowUntil stands for the leases that found no room: until then, any ID
	// may be leased.
	overflowUntil time.Duration
}

func (t *leaseTable) note(key fingerprint, l lease) {
	if t.byID.len >= maxLeasedIDs && t.byID.get(key) == nil {
		t.overflowUntil = max(t.overflowUntil, l.until)
		return
	}
	set, added := t.byID.ensure(key)
	if added {
		*set = (*set)[:0]
	}
	*set = set.with(l)
}

func (t *leaseTable) end(key fingerprint, claim broadcast.Token) {
	if set := t.byID.get(key); set != nil {
		if *set = set.without(claim); len(*set) == 0 {
			t.byID.delete(key)
		}
	}
}

// liveUntil returns when the last lease on an ID runs out.
func (t *leaseTable) liveUntil(key fingerprint) time.Duration {
	until := t.overflowUntil
	if set := t.byID.get(key); set != nil {
		for _, l := range *set {
			until = max(until, l.until)
		}
	}
	return until
}

func (t *leaseTable) sweep(now time.Duration) {
	for key, set := range t.byID.all {
		if *set = slices.DeleteFunc(*set, func(l lease) bool { return l.until <= now }); len(*set) == 0 {
			t.byID.delete(key)
		}
	}
}

// applyLease takes a claim, a renewal or a release. Its meaning depends on no
// earlier verdict, which is why a replica can start reading anywhere.
func (c *core) applyLease(s subject, r *broadcast.Record, now instant) {
	claim, w := r.Token, s.watch
	if r.Action != broadcast.Claim {
		claim.Seq = r.Claim
	}
	if r.Action == broadcast.Release {
		c.leases.end(s.key, claim)
		if w != nil {
			w.rivals = w.rivals.without(claim)
			c.wakeWaiters(w)
		}
		return
	}

	c.leases.note(s.key, lease{claim, now.mono + r.Term})
	if w != nil && w.claimant != nil && w.claimant != s.own {
		w.rivals = w.rivals.with(lease{claim: claim})
	}
	if s.own != nil && r.Action == broadcast.Claim {
		c.judgeClaim(s.own, now.wall)
	}
}

// judgeClaim gives a claim of this replica's its verdict. A rival that was read
// since the claim was made counts however old it is: the two may have crossed.
func (c *core) judgeClaim(o *op, at stamp) {
	w := o.watch
	switch {
	case o.call.left, w.claimant != o:
	case c.holds(w, at), len(w.rivals) > 0:
		c.counts.racesLost++
	default:
		o.result = true
		return
	}
	c.releaseUnused(o)
}

// releaseUnused gives up a claim under which no work will run. Nobody waits for it.
func (c *core) releaseUnused(claim *op) {
	if c.unused == nil {
		c.unused = &call{left: true, settling: true, epoch: c.epoch}
	}
	c.submit(&op{call: c.unused, action: broadcast.Release, id: claim.id, claim: claim.claim, watch: claim.watch.share()})
}

// endCandidacy lets this replica's other callers claim the ID again.
func (c *core) endCandidacy(o *op) {
	if w := o.watch; w != nil && w.claimant == o {
		w.claimant, w.rivals = nil, nil
		c.wakeWaiters(w)
	}
}
