package history

import (
	"cmp"
	"slices"
	"time"
)

// judge finds the fault behind each repeat.
type judge struct {
	faults   []Fault
	term     time.Duration
	replicas map[uint16]*timeline
}

// explainRepeats returns a cause for each repeat, or the first run that has none.
func (j judge) explainRepeats(s *story) (causes []Cause, unexplained *run) {
	for i, later := range s.runs {
		if later.called > s.acknowledged {
			return nil, later
		}
		var cause Cause
		for _, earlier := range s.runs[:i] {
			over := earlier.ended <= later.started
			if over && !earlier.succeeded() {
				continue
			}
			// A holder that stalls before its work starts is the later one to run.
			cause = cmp.Or(j.lapse(earlier, later), j.lapse(later, earlier))
			// A replica remembers what it has finished, stored or not.
			if cause == "" || over && earlier.process == later.process {
				return nil, later
			}
		}
		if cause != "" {
			causes = append(causes, cause)
		}
	}
	return causes, nil
}

// lapse returns why a holder's lease had ended when its successor started, or "".
func (j judge) lapse(holder, successor *run) Cause {
	held := span{holder.called, min(holder.settled, successor.started)}
	if held.length() < j.term || holder.settled < successor.called {
		return ""
	}
	// The term that ran out began at most a term before the lease was last seen to be live.
	live := min(holder.started, successor.started)
	if holder.unwarned() {
		if live = holder.ended; successor.started < live {
			return ""
		}
	}
	lapsed := held.within(span{live - j.term, Never})

	var cause Cause
	for _, f := range j.faults {
		switch {
		case !j.silenced(holder.process, f, lapsed):
		case f.Effect == Kills:
			return HolderKilled
		case f.Effect == Freezes:
			return HolderFrozen
		case holder.result == True:
			cause = AddUnstored
		case holder.result == TrueLate || holder.result == FalseLate:
			cause = LeaseLost
		}
	}
	return cause
}

// silenced reports whether a fault kept a process from Kafka for half a term of a span.
// A holder renews at a third of the term, so less than that costs it no lease.
func (j judge) silenced(process uint16, f Fault, of span) bool {
	if f.Effect == Spares || f.Process != 0 && f.Process != process {
		return false
	}
	during := span{f.Start, f.Recovered}
	if f.Effect == Kills {
		during.to = Never
	}
	return slices.ContainsFunc(j.replicas[process].silences(), func(silence span) bool {
		return silence.within(during).within(of).length() >= j.term/2
	})
}

func (j judge) spared(r *run) bool {
	return r.succeeded() && r.settled-r.ended >= j.term && slices.ContainsFunc(j.faults, func(f Fault) bool {
		return f.Effect == Spares && f.Start <= r.ended && r.ended <= f.End
	})
}
