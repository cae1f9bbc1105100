package inbox

import (
	"slices"
	"time"
)

// excusedStops is how many stops do not count towards an ID's age. If none did, a job that runs for a minute
// each day would keep its IDs for decades. If only the last did not, one failed start would undo that.
const excusedStops = 10

// stop is a time in which no replica reached the database.
type stop struct{ from, to time.Time }

// history tells how old the scope's IDs are. An ID's age is the time since its claim, less the longest
// stops since then, for the events that wait out a stop need the IDs that were there when it began.
type history struct {
	now   time.Time
	stops []stop // the latest first
}

func newHistory(now time.Time, stops []stop) history {
	slices.SortFunc(stops, func(a, b stop) int { return b.to.Compare(a.to) })
	return history{now, stops}
}

// cutoff returns the time before which IDs are older than age.
func (h history) cutoff(age time.Duration) time.Time {
	at := h.now
	var excused []time.Duration
	for _, s := range h.stops {
		if s.to.Before(at) {
			ran := at.Sub(s.to)
			if ran >= age {
				break
			}
			at, age = s.to, age-ran
		}
		if !s.from.Before(at) {
			continue // it lies within another, or the database's clock was set back
		}
		excused = append(excused, at.Sub(s.from))
		if len(excused) > excusedStops {
			slices.Sort(excused)
			if excused[0] >= age {
				break
			}
			age, excused = age-excused[0], excused[1:]
		}
		at = s.from
	}
	return at.Add(-age)
}
