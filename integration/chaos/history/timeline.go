package history

import (
	"slices"
	"sort"
	"time"
)

// timeline is what one process's repository went through.
type timeline struct {
	// syncs do not overlap, so both their ends ascend.
	syncs []span
	// mishaps are its gaps, rebuilds and new producers.
	mishaps []Event
}

func timelines(events []Event) map[uint16]*timeline {
	byProcess := map[uint16]*timeline{}
	for _, e := range events {
		t := byProcess[e.Process]
		if t == nil {
			t = &timeline{}
			byProcess[e.Process] = t
		}
		switch e.Kind {
		case Synced:
			t.syncs = append(t.syncs, span{e.Began, e.At})
		case Gap, Rebuild, NewProducer:
			t.mishaps = append(t.mishaps, e)
		}
	}
	return byProcess
}

// readUpTo returns a time such that, at another, the replica had read all that was stored before it.
func (t *timeline) readUpTo(at time.Duration) time.Duration {
	if i := sort.Search(len(t.syncs), func(i int) bool { return t.syncs[i].to > at }); i > 0 {
		return t.syncs[i-1].from
	}
	return 0
}

// readBy returns a time by which the replica had read what was stored at another.
func (t *timeline) readBy(stored time.Duration) time.Duration {
	if i := sort.Search(len(t.syncs), func(i int) bool { return t.syncs[i].from >= stored }); i < len(t.syncs) {
		return t.syncs[i].to
	}
	return Never
}

// last returns the latest mishap in a span that matches.
func (t *timeline) last(in span, matches func(Event) bool) (at time.Duration, found bool) {
	for _, e := range slices.Backward(t.mishaps) {
		if in.from <= e.At && e.At <= in.to && matches(e) {
			return e.At, true
		}
	}
	return 0, false
}

// silences returns the longest spans that hold no whole successful Sync. The last has no end.
func (t *timeline) silences() []span {
	silences := make([]span, len(t.syncs))
	for i, sync := range t.syncs {
		silences[i] = span{sync.from, Never}
		if i > 0 {
			silences[i-1].to = sync.to
		}
	}
	return silences
}

// Pause returns the longest time around a fault in which a replica that lived on
// had no successful Sync. It takes each topic's events.
func Pause(topics [][]Event) func(Fault) time.Duration {
	var silences []span
	for _, events := range topics {
		for _, t := range timelines(events) {
			silences = append(silences, t.silences()...)
		}
	}
	return func(f Fault) (longest time.Duration) {
		for _, silence := range silences {
			if silence.to != Never && silence.overlaps(span{f.Start, f.Recovered}) {
				longest = max(longest, silence.length())
			}
		}
		return longest
	}
}
