package protocol

import (
	"fmt"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/record"
)

// simWorker is one caller of DoBatch, cut into steps between which anything can happen.
type simWorker struct {
	ids []string
	job *LeaseBatch
	// readAtStart is how far the replica had read when the job began. An earlier
	// add may have been evicted, and then the work may run again.
	readAtStart [simPartitions]int

	claim     *Call
	claimedAt time.Duration
	holding   *HeldLeases
	worked    int
	renewal   *Call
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
	case w.holding.Settlement.Finished():
		if r.EndSettlement(w.holding) {
			r.SettleAgain(w.holding, 0)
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
	keys := r.hasher.Keys(ids)
	*w = simWorker{ids: ids, job: r.StartBatch(ids, keys, make([]Outcome, len(ids)), 0), readAtStart: r.next}
}

func (w *simWorker) claimNext(s *simulation, r *simReplica) {
	if !r.Advance(w.job, 0) {
		w.end(s, r)
		return
	}
	if s.omit == omitWaiting {
		r.leases = leaseTable{}
	}
	w.claim, _ = r.ClaimNext(w.job, Instant{Mono: s.now})
	w.claimedAt = s.now
}

func (w *simWorker) end(s *simulation, r *simReplica) {
	r.EndBatch(w.job)
	for i, outcome := range w.job.outcomes {
		if outcome != Unfinished && !s.worked[w.ids[i]] {
			s.failf("ID %s was lost: it counts as finished, and nobody did its work", w.ids[i])
		}
	}
	w.job = nil
}

func (w *simWorker) collect(s *simulation, r *simReplica) {
	if gaveUp := s.chance(40); !w.claim.Finished() && !gaveUp {
		return
	}
	if s.omit == omitLateVerdict {
		w.claimedAt = s.now
	}
	w.holding, w.worked = r.Collect(w.job, w.claim, w.claimedAt, Instant{Mono: s.now}), 0
	w.claim = nil
	if w.holding != nil {
		w.checkNotAdded(s, r)
		w.checkAlone(s)
	}
}

func (w *simWorker) renew(s *simulation, r *simReplica) {
	h := w.holding
	switch {
	case w.renewal == nil && s.now >= h.RenewalDue():
		w.renewal, w.renewedAt = r.Renew(h, s.now), s.now
	case w.renewal != nil && w.renewal.Finished():
		if s.omit == omitLateRenewal {
			h.lost, h.renewedAt = false, w.renewedAt
		}
		r.EndRenewal(h, w.renewal, w.renewedAt, s.now)
		w.renewal = nil
		w.checkAlone(s)
	}
}

func (w *simWorker) work(s *simulation, r *simReplica) {
	h := w.holding
	if slow := !s.calm && s.rng.IntN(8) > 0; slow {
		return
	}
	position := h.Positions[w.worked]
	succeeded := !s.chance(3)
	if succeeded {
		s.worked[w.ids[position]] = true
	}
	if succeeded || s.omit == omitRelease {
		r.MarkDone(h, position)
	}
	if w.worked++; w.worked == len(h.Positions) || !h.alive(s.now) {
		if w.renewal != nil {
			r.Leave(w.renewal)
			w.renewal = nil
		}
		r.EndWork(h, s.now)
	}
}

// believes lists the IDs on which the worker thinks that it has a lease.
func (w *simWorker) believes(now time.Duration) (ids []string) {
	if h := w.holding; h != nil && !h.ended && !h.lost && now < h.Deadline() {
		for _, position := range h.Positions[w.worked:] {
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
	for n, position := range w.holding.Positions {
		id := w.ids[position]
		p := record.HomePartition(id, simPartitions)
		for _, rec := range s.log[p][w.readAtStart[p]:] {
			if rec.Token == (record.Token{Writer: r.writer, Seq: w.holding.claims[n]}) {
				break
			}
			if rec.Action == record.Add && slices.Contains(rec.IDs, id) {
				s.failf("work on ID %s starts although its add came before the claim", id)
			}
		}
	}
}
