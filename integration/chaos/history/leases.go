package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Cause is why work was run again.
type Cause string

const (
	HolderKilled Cause = "holder killed"
	HolderFrozen Cause = "holder frozen"
	LeaseLost    Cause = "lease lost"
	// AddUnstored is an add that was not stored before the lease ran out.
	AddUnstored Cause = "add not stored in time"
)

// LeaseVerdict is what CheckLeases found.
type LeaseVerdict struct {
	IDs, Runs, Answers int
	// Repeats counts the runs that came after a success or beside another run.
	Repeats map[Cause]int
	// Lost and Unexplained describe each ID that breaks a promise.
	Lost, Unexplained []string
}

// run is one start of the work for an ID.
type run struct {
	process                uint16
	called, started, ended time.Duration
	result                 Result
	// settled is when the holder no longer needed its lease: failed work had
	// ended, or the add was confirmed.
	settled time.Duration
}

func (r *run) succeeded() bool { return r.result == True || r.result == TrueLate }

// story is all that happened to one ID.
type story struct {
	runs []*run
	// acknowledged is when a caller was first told that the ID needs no more work.
	acknowledged time.Duration
}

// CheckLeases checks that the work succeeded for each of the IDs, before anyone
// was told so, and that a fault explains each repeat. It ignores other IDs.
func CheckLeases(events []Event, ids []uint32, faults []Fault, term time.Duration) LeaseVerdict {
	v := LeaseVerdict{IDs: len(ids), Repeats: map[Cause]int{}}
	stories := v.gather(events, ids)
	j := judge{faults: faults, term: term, outages: outages(events, LeasesSynced, term/2)}
	for _, key := range slices.Sorted(maps.Keys(stories)) {
		s := stories[key]
		slices.SortFunc(s.runs, func(a, b *run) int { return cmp.Compare(a.started, b.started) })
		if !slices.ContainsFunc(s.runs, func(r *run) bool { return r.succeeded() && r.ended <= s.acknowledged }) {
			v.Lost = append(v.Lost, s.describe(key))
		}
		causes, explained := j.explainRepeats(s)
		if !explained {
			v.Unexplained = append(v.Unexplained, s.describe(key))
		}
		for _, cause := range causes {
			v.Repeats[cause]++
		}
	}
	return v
}

func (v *LeaseVerdict) gather(events []Event, ids []uint32) map[uint32]*story {
	stories := make(map[uint32]*story, len(ids))
	for _, id := range ids {
		stories[id] = &story{acknowledged: Never}
	}
	latest := map[callID]*run{}
	for _, e := range events {
		if e.Kind != Work && e.Kind != Answer {
			continue
		}
		s, r := stories[e.Key], latest[idOf(e)]
		switch {
		case s == nil:
		case e.Kind == Answer:
			v.Answers++
			if e.Result != Unstored {
				s.acknowledged = min(s.acknowledged, e.At)
			}
			if e.Result == Stored && r != nil {
				r.settled = e.At
			}
		case e.Result == Pending:
			v.Runs++
			r = &run{process: e.Process, called: e.Began, started: e.At, ended: Never, settled: Never}
			s.runs, latest[idOf(e)] = append(s.runs, r), r
		default:
			if r.ended, r.result = e.At, e.Result; !r.succeeded() {
				r.settled = e.At
			}
		}
	}
	return stories
}

type judge struct {
	faults []Fault
	term   time.Duration
	// outages are, by process, the times in which it could not renew a lease.
	outages map[uint16][]span
}

// explainRepeats returns a cause for each repeat, or false if one has none.
func (j judge) explainRepeats(s *story) (causes []Cause, explained bool) {
	for i, later := range s.runs {
		if later.called > s.acknowledged {
			return nil, false
		}
		var cause Cause
		for _, earlier := range s.runs[:i] {
			if !earlier.succeeded() && earlier.ended <= later.started {
				continue
			}
			// A holder that stalls before its work starts is the later one to run.
			if cause = cmp.Or(j.lapse(earlier, later), j.lapse(later, earlier)); cause == "" {
				return nil, false
			}
		}
		if cause != "" {
			causes = append(causes, cause)
		}
	}
	return causes, true
}

// lapse returns why a holder's lease had ended when its successor started, or "".
// A whole term must have passed with the ID unsettled, in which the holder was
// out of touch for half a term, during a fault that could reach it.
func (j judge) lapse(holder, successor *run) Cause {
	held := span{holder.called, min(holder.settled, successor.started)}
	if held.to-held.from < j.term || holder.settled < successor.called {
		return ""
	}
	var hindered bool
	for _, f := range j.faults {
		during := span{f.Start, f.Recovered}
		silenced := func(outage span) bool { return outage.overlaps(held) && outage.overlaps(during) }
		switch {
		case f.Process != 0 && f.Process != holder.process, !during.overlaps(held):
		case !slices.ContainsFunc(j.outages[holder.process], silenced):
		case f.Effect == Kills:
			return HolderKilled
		case f.Effect == Freezes:
			return HolderFrozen
		default:
			hindered = true
		}
	}
	switch {
	case !hindered:
		return ""
	case holder.result == TrueLate || holder.result == FalseLate:
		return LeaseLost
	case holder.result == True:
		return AddUnstored
	}
	return "" // the work went on beside another run, and was never told
}

func (s *story) describe(key uint32) string {
	var text strings.Builder
	fmt.Fprintf(&text, "ID %d, first acknowledged %s:", key, seconds(s.acknowledged))
	for _, r := range s.runs {
		fmt.Fprintf(&text, "\n  process %d called %s, worked %s to %s (%v), settled %s",
			r.process, seconds(r.called), seconds(r.started), seconds(r.ended), r.result, seconds(r.settled))
	}
	return text.String()
}
