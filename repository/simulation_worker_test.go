package repository

import (
	"fmt"
	"slices"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// simWorker is one caller of DoBatch, cut into steps between which anything can happen.
type simWorker struct {
	ids []string
	job *job
	// readAtStart is how far the replica had read when the job began. An earlier
	// add may have been evicted, and then the work may run again.
	readAtStart [simPartitions]int

	claim     *call
	claimedAt time.Duration
	holding   *holding
	worked    int
	renewal   *call
	renewedAt time.Duration
}

func (w *simWorker) step(s *simulation, r *simReplica) {
	switch {
	case w.job == nil:
		if !s.calm {
			w.start(s, r)
		}
	case w.claim != nil:
		w.collect(s, r)
	case w.holding == nil:
		w.claimNext(s, r)
	case !w.holding.ended:
		w.renew(s, r)
		w.work(s, r)
	case w.holding.settlement.finished():
		if r.endSettlement(w.holding) {
			r.settleAgain(w.holding, 0)
		} else {
			w.holding = nil
		}
	}
}

func (w *simWorker) start(s *simulation, r *simReplica) {
	// A few IDs are in play at a time, so that jobs collide.
	ids := make([]string, 1+s.rng.IntN(3))
	for i := range ids {
		ids[i] = fmt.Sprint(int(s.now/time.Minute) + s.rng.IntN(3))
	}
	keys := r.hasher.ofAll(ids)
	*w = simWorker{ids: ids, job: r.startJob(ids, keys, make([]Outcome, len(ids)), 0), readAtStart: r.next}
}

func (w *simWorker) claimNext(s *simulation, r *simReplica) {
	if !r.advance(w.job, 0) {
		w.end(s, r)
		return
	}
	if s.omit == omitWaiting {
		r.leases = leaseTable{}
	}
	w.claim, _ = r.claimNext(w.job, instant{mono: s.now})
	w.claimedAt = s.now
}

func (w *simWorker) end(s *simulation, r *simReplica) {
	r.endJob(w.job)
	for i, outcome := range w.job.outcomes {
		if outcome != Unfinished && !s.worked[w.ids[i]] {
			s.failf("ID %s was lost: it counts as finished, and nobody did its work", w.ids[i])
		}
	}
	w.job = nil
}

func (w *simWorker) collect(s *simulation, r *simReplica) {
	if gaveUp := s.chance(40); !w.claim.finished() && !gaveUp {
		return
	}
	if s.omit == omitLateVerdict {
		w.claimedAt = s.now
	}
	w.holding, w.worked = r.collect(w.job, w.claim, w.claimedAt, instant{mono: s.now}), 0
	w.claim = nil
	if w.holding != nil {
		w.checkNotAdded(s, r)
		w.checkAlone(s)
	}
}

func (w *simWorker) renew(s *simulation, r *simReplica) {
	h := w.holding
	switch {
	case w.renewal == nil && s.now >= h.renewalDue():
		w.renewal, w.renewedAt = r.renew(h, s.now), s.now
	case w.renewal != nil && w.renewal.finished():
		if s.omit == omitLateRenewal {
			h.lost, h.renewedAt = false, w.renewedAt
		}
		r.endRenewal(h, w.renewal, w.renewedAt, s.now)
		w.renewal = nil
		w.checkAlone(s)
	}
}

func (w *simWorker) work(s *simulation, r *simReplica) {
	h := w.holding
	if slow := !s.calm && s.rng.IntN(8) > 0; slow {
		return
	}
	position := h.positions[w.worked]
	succeeded := !s.chance(3)
	if succeeded {
		s.worked[w.ids[position]] = true
	}
	if succeeded || s.omit == omitRelease {
		r.markDone(h, position)
	}
	if w.worked++; w.worked == len(h.positions) || !h.alive(s.now) {
		if w.renewal != nil {
			r.leave(w.renewal)
			w.renewal = nil
		}
		r.endWork(h, s.now)
	}
}

// believes lists the IDs on which the worker thinks that it has a lease.
func (w *simWorker) believes(now time.Duration) (ids []string) {
	if h := w.holding; h != nil && !h.ended && !h.lost && now < h.deadline() {
		for _, position := range h.positions[w.worked:] {
			ids = append(ids, w.ids[position])
		}
	}
	return ids
}

func (w *simWorker) checkAlone(s *simulation) {
	for _, id := range w.believes(s.now) {
		for _, r := range s.replicas {
			for i := range r.workers {
				other := &r.workers[i]
				// An add ends every lease, and once it is evicted the ID is new again.
				if other != w && slices.Contains(other.believes(s.now), id) && !s.worked[id] {
					s.failf("two holders of ID %s at %v", id, s.now)
				}
			}
		}
	}
}

func (w *simWorker) checkNotAdded(s *simulation, r *simReplica) {
	for n, position := range w.holding.positions {
		id := w.ids[position]
		p := broadcast.HomePartition(id, simPartitions)
		for _, record := range s.log[p][w.readAtStart[p]:] {
			if record.Token == (broadcast.Token{Writer: r.writer, Seq: w.holding.claims[n]}) {
				break
			}
			if record.Action == broadcast.Add && slices.Contains(record.IDs, id) {
				s.failf("work on ID %s starts although its add came before the claim", id)
			}
		}
	}
}
