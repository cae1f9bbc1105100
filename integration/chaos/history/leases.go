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
	// Spared counts the IDs whose work succeeded during a fault that must repeat
	// none, and whose adds were held up for a term.
	Spared            int
	Lost, Unexplained []Offence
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

// unwarned reports whether the work ended under a lease that its holder took to be live.
func (r *run) unwarned() bool { return r.result == True || r.result == False }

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
	j := judge{faults: faults, term: term, replicas: timelines(events)}
	for _, key := range slices.Sorted(maps.Keys(stories)) {
		s := stories[key]
		slices.SortFunc(s.runs, func(a, b *run) int { return cmp.Compare(a.started, b.started) })
		if !slices.ContainsFunc(s.runs, func(r *run) bool { return r.succeeded() && r.ended <= s.acknowledged }) {
			v.Lost = append(v.Lost, s.offence(key, s.acknowledged))
		}
		causes, unexplained := j.explainRepeats(s)
		if unexplained != nil {
			v.Unexplained = append(v.Unexplained, s.offence(key, unexplained.started))
		}
		if slices.ContainsFunc(s.runs, j.spared) {
			v.Spared++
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

func (s *story) offence(key uint32, at time.Duration) Offence {
	return Offence{key, func() (string, time.Duration) {
		var text strings.Builder
		fmt.Fprintf(&text, "first acknowledged %s\n", Seconds(s.acknowledged))
		for _, r := range s.runs {
			fmt.Fprintf(&text, "process %d called %s, worked %s to %s (%v), settled %s\n",
				r.process, Seconds(r.called), Seconds(r.started), Seconds(r.ended), r.result, Seconds(r.settled))
		}
		return text.String(), at
	}}
}
