package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// maxUnknownAdds is how many bits the model has for one ID.
const maxUnknownAdds = 64

// SetVerdict is what CheckSet found.
type SetVerdict struct {
	// Answered counts the calls that returned true or false, Unknown those of
	// unknown outcome, and Failed those that promised to have done nothing.
	Answered, Unknown, Failed int
	IDs, Longest              int
	Gaps, Rebuilds            int
	// Illegal describes each ID whose history is not linearizable, and Undecided
	// each that the checker could not finish. Both are failures.
	Illegal, Undecided []string
}

// CheckSet checks that Add, Remove and Contains are linearizable, ID by ID,
// spending at most limit on each.
func CheckSet(events []Event, limit time.Duration) SetVerdict {
	var v SetVerdict
	byKey := v.gather(events)
	v.IDs = len(byKey)
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		calls := byKey[key]
		v.Longest = max(v.Longest, len(calls))
		switch checkID(calls, limit) {
		case porcupine.Ok:
		case porcupine.Illegal:
			v.Illegal = append(v.Illegal, describeCalls(key, calls))
		default:
			v.Undecided = append(v.Undecided, describeCalls(key, calls))
		}
	}
	return v
}

// gather pairs calls with their results, and leaves out those that must have had no effect.
func (v *SetVerdict) gather(events []Event) map[uint32][]*call {
	latest := map[callID]Event{}
	gaps, rebuilds := map[uint16][]time.Duration{}, map[uint16][]time.Duration{}
	for _, e := range events {
		switch e.Kind {
		case Add, Remove, Contains:
			latest[idOf(e)] = e
		case Gap:
			gaps[e.Process] = append(gaps[e.Process], e.At)
			v.Gaps++
		case Rebuild:
			rebuilds[e.Process] = append(rebuilds[e.Process], e.At)
			v.Rebuilds++
		}
	}

	byKey := map[uint32][]*call{}
	for _, e := range latest {
		c := &call{kind: e.Kind, result: e.Result, process: e.Process, began: e.Began, returned: e.At}
		switch {
		case e.Result == True || e.Result == False:
			v.Answered++
		case e.Result == Failed || e.Kind == Contains:
			v.Failed++
			continue
		default:
			v.Unknown++
			if e.Result == Pending {
				c.result, c.returned = Unknown, Never
			}
			c.gapAt = min(firstFrom(gaps[e.Process], e.Began), firstFrom(rebuilds[e.Process], e.Began))
		}
		byKey[e.Key] = append(byKey[e.Key], c)
	}
	return byKey
}

// callID names one call's dealings with one ID.
type callID struct {
	process   uint16
	call, key uint32
}

func idOf(e Event) callID { return callID{e.Process, e.Call, e.Key} }

func firstFrom(ascending []time.Duration, from time.Duration) time.Duration {
	if i, _ := slices.BinarySearch(ascending, from); i < len(ascending) {
		return ascending[i]
	}
	return Never
}

func checkID(calls []*call, limit time.Duration) porcupine.CheckResult {
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.began, b.began) })
	var unknownAdds []*call
	operations := make([]porcupine.Operation, len(calls))
	for i, c := range calls {
		operations[i] = porcupine.Operation{Input: c, Call: int64(c.began), Return: int64(c.returned)}
		if c.result == Unknown {
			operations[i].Return = int64(Never)
		}
		if c.result == Unknown && c.kind == Add {
			c.bit = 1 << len(unknownAdds)
			unknownAdds = append(unknownAdds, c)
		}
	}
	if len(unknownAdds) > maxUnknownAdds {
		return porcupine.Unknown
	}
	return porcupine.CheckOperationsTimeout(setModel(unknownAdds), operations, limit)
}

func describeCalls(key uint32, calls []*call) string {
	var text strings.Builder
	fmt.Fprintf(&text, "ID %d:", key)
	for _, c := range calls {
		fmt.Fprintf(&text, "\n  %s to %s: process %d, %v, %v", seconds(c.began), seconds(c.returned), c.process, c.kind, c.result)
		if c.bit != 0 {
			fmt.Fprintf(&text, " (next gap or rebuild %s)", seconds(c.gapAt))
		}
	}
	return text.String()
}

func seconds(at time.Duration) string {
	if at == Never {
		return "never"
	}
	return fmt.Sprintf("%.6f", at.Seconds())
}
