package history

import (
	"maps"
	"slices"
	"testing"
	"time"
)

const (
	term           = 10 * time.Second
	holder, heir   = 1, 2
	endOfTheirRuns = 100
)

// worked is a run of ID 0's work, in seconds. A Pending one never ends.
func worked(process uint16, called, started, ended int, result Result) []Event {
	events := []Event{op(process, Work, Pending, called, started)}
	if result != Pending {
		events = append(events, op(process, Work, result, called, ended))
	}
	return events
}

func answered(process uint16, result Result, at int) []Event {
	return []Event{op(process, Answer, result, at, at)}
}

// silent has the holder sync each second, except between two times.
func silent(from, to int) (events []Event) {
	for at := range endOfTheirRuns {
		if at <= from || at >= to {
			events = append(events, mishap(holder, Synced, at))
		}
	}
	return events
}

func fault(process uint16, effect Effect, start, recovered int) []Fault {
	return []Fault{{Process: process, Effect: effect, Start: second(start), Recovered: second(recovered)}}
}

func TestLeaseChecker(t *testing.T) {
	type events = [][]Event
	tookOver := slices.Concat(worked(heir, 2, 12, 13, True), answered(heir, Stored, 14))
	done, hung := worked(holder, 1, 1, 2, True), worked(holder, 1, 1, 0, Pending)
	cutOff, inTouch, dead := silent(2, 20), silent(0, 0), silent(2, endOfTheirRuns)
	cut := fault(holder, Hinders, 2, 20)

	cases := map[string]struct {
		events            events
		faults            []Fault
		cause             Cause
		lost, unexplained int
	}{
		"one run":              {events: events{done, answered(holder, Stored, 3), answered(heir, Duplicate, 3)}},
		"a run after an error": {events: events{worked(holder, 1, 1, 2, False), worked(heir, 1, 3, 4, True)}},

		"no run":                         {lost: 1},
		"only a failed run":              {events: events{worked(holder, 1, 1, 2, False)}, lost: 1},
		"a duplicate before the success": {events: events{worked(holder, 1, 1, 5, True), answered(heir, Duplicate, 4)}, lost: 1},

		"killed at work":       {events: events{hung, dead, tookOver}, faults: fault(holder, Kills, 2, 4), cause: HolderKilled},
		"killed after it":      {events: events{done, dead, tookOver}, faults: fault(holder, Kills, 2, 4), cause: HolderKilled},
		"frozen at work":       {events: events{worked(holder, 1, 1, 20, TrueLate), cutOff, tookOver}, faults: fault(holder, Freezes, 2, 20), cause: HolderFrozen},
		"frozen before it":     {events: events{cutOff, tookOver, worked(holder, 1, 20, 21, FalseLate)}, faults: fault(holder, Freezes, 2, 20), cause: HolderFrozen},
		"cut off at work":      {events: events{worked(holder, 1, 1, 15, FalseLate), cutOff, tookOver}, faults: cut, cause: LeaseLost},
		"cut off after it":     {events: events{done, cutOff, answered(holder, Unstored, 9), tookOver}, faults: cut, cause: AddUnstored},
		"an add that was late": {events: events{done, cutOff, tookOver, answered(holder, Stored, 20)}, faults: fault(0, Hinders, 2, 20), cause: AddUnstored},

		"no fault":                        {events: events{done, cutOff, tookOver}, unexplained: 1},
		"a fault of the heir's":           {events: events{done, cutOff, tookOver}, faults: fault(heir, Freezes, 2, 20), unexplained: 1},
		"a fault that was over":           {events: events{done, cutOff, tookOver}, faults: fault(holder, Hinders, 0, 0), unexplained: 1},
		"a fault after the repeat":        {events: events{done, dead, tookOver}, faults: fault(holder, Kills, 30, 40), unexplained: 1},
		"a fault that did not silence it": {events: events{done, inTouch, tookOver}, faults: cut, unexplained: 1},
		"a repeat within the term":        {events: events{hung, dead, worked(heir, 2, 10, 11, True)}, faults: fault(holder, Kills, 2, 4), unexplained: 1},
		"an add confirmed in time":        {events: events{done, answered(holder, Stored, 3), cutOff, tookOver}, faults: cut, unexplained: 1},
		"a call after an acknowledgement": {events: events{done, answered(3, Duplicate, 3), cutOff, worked(heir, 4, 12, 13, True)}, faults: cut, unexplained: 1},
		"a loss that was never told":      {events: events{worked(holder, 1, 1, 15, False), cutOff, tookOver}, faults: cut, unexplained: 1},
		"an outage that all shared":       {events: events{done, cutOff, tookOver}, faults: fault(0, Spares, 2, 20), unexplained: 1},
		"a repeat on the same replica":    {events: events{done, cutOff, worked(holder, 2, 21, 22, True)}, faults: cut, unexplained: 1},
		"a frozen holder that was never told": {
			events: events{worked(holder, 1, 1, 20, True), cutOff, tookOver}, faults: fault(holder, Freezes, 2, 20), unexplained: 1,
		},
		"a fault while the holder still waited": {
			events: events{worked(holder, 1, 40, 41, True), cutOff, worked(heir, 2, 52, 53, True)}, faults: cut, unexplained: 1,
		},
		"a fault that the lease outlived": {
			events: events{worked(holder, 1, 1, 40, True), cutOff, worked(heir, 2, 52, 53, True)}, faults: cut, unexplained: 1,
		},
		"a fault that was a small part of the silence": {events: events{done, cutOff, tookOver}, faults: fault(holder, Hinders, 2, 3), unexplained: 1},
		"a silence that had only just begun":           {events: events{done, silent(11, 30), tookOver}, faults: fault(holder, Hinders, 11, 30), unexplained: 1},
		"a third run beside the heir's": {
			events: events{hung, dead, tookOver, worked(3, 2, 12, 13, True)}, faults: fault(holder, Kills, 2, 4), unexplained: 1,
		},
	}
	for name, c := range cases {
		repeats := map[Cause]int{}
		if c.cause != "" {
			repeats[c.cause] = 1
		}
		v := CheckLeases(slices.Concat(c.events...), []uint32{0}, c.faults, term)
		if len(v.Lost) != c.lost || len(v.Unexplained) != c.unexplained || !maps.Equal(v.Repeats, repeats) {
			t.Errorf("%s: got %+v, want %d lost, %d unexplained and the repeats %v", name, v, c.lost, c.unexplained, repeats)
		}
	}
}

func TestWorkThatAnOutageHeldUpIsCounted(t *testing.T) {
	outage := []Fault{{Effect: Spares, Start: second(2), End: second(20)}}
	for stored, want := range map[int]int{4: 0, 21: 1} {
		events := slices.Concat(worked(holder, 1, 1, 3, True), answered(holder, Stored, stored))
		if got := CheckLeases(events, []uint32{0}, outage, term).Spared; got != want {
			t.Errorf("stored at %d s: %d were spared, want %d", stored, got, want)
		}
	}
}

func TestPausesBelongToTheFaultsThatTheyOverlap(t *testing.T) {
	pause := Pause([][]Event{silent(2, 20)})
	long, short := pause(fault(holder, Hinders, 3, 20)[0]), pause(fault(holder, Hinders, 50, 60)[0])
	if long != second(18) || short != second(1) {
		t.Errorf("got %v and %v, want 18s and 1s", long, short)
	}
}
