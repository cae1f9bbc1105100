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

// Rules are the settings of a topic and its repositories that the promises depend on.
type Rules struct {
	Strict bool
	// Partitions is the count by which IDs are hashed. An ID is its key in decimal.
	Partitions int32
	// Compacted says that compaction can reach a record before a replica does.
	// Otherwise a gap excuses nothing.
	Compacted bool
	TTL       time.Duration
	// Capacity is 0 if nothing is evicted. Any other needs one partition.
	Capacity int
}

// SetVerdict is what CheckSet found.
type SetVerdict struct {
	// Answered counts, by kind, the calls that succeeded, and a batch once for each
	// ID. Unknown counts those of unknown outcome, and Failed those that did nothing.
	Answered        map[Kind]int
	Unknown, Failed int
	// Excused counts the Adds of unknown outcome that a gap or a rebuild could have touched.
	Excused int
	IDs     int
	// Mishaps counts the gaps, rebuilds and new producers.
	Mishaps map[Kind]int
	// Illegal has the IDs whose history breaks the rules, and Undecided those that
	// the checker could not finish. Both are failures.
	Illegal, Undecided []Offence
}

// maxOffences is how many IDs CheckSet condemns before it stops looking.
const maxOffences = 20

// CheckSet checks Add, AddBatch, Remove, Contains and Clear, ID by ID, spending at
// most limit on each.
func CheckSet(events []Event, rules Rules, faults []Fault, limit time.Duration) SetVerdict {
	v := SetVerdict{Answered: map[Kind]int{}, Mishaps: map[Kind]int{}}
	b := bounds{rules, faults, timelines(events)}
	calls := v.gather(events, b)
	if rules.Capacity > 0 {
		markCrowding(calls, rules.Capacity)
	}
	var clears []*call
	byKey := map[uint32][]*call{}
	for _, c := range calls {
		if c.kind == Clear {
			clears = append(clears, c)
		} else {
			byKey[c.key] = append(byKey[c.key], c)
		}
	}

	v.IDs = len(byKey)
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		h := b.historyOf(key, byKey[key], clears)
		for _, c := range h {
			if c.kind == Add && c.hiddenFrom.has(c.replica) {
				v.Excused++
			}
		}
		if len(v.Illegal)+len(v.Undecided) == maxOffences {
			continue
		}
		offence := Offence{key, func() (string, time.Duration) { return h.explain(limit) }}
		switch h.check(limit) {
		case porcupine.Ok:
		case porcupine.Illegal:
			v.Illegal = append(v.Illegal, offence)
		default:
			v.Undecided = append(v.Undecided, offence)
		}
	}
	return v
}

// gather pairs calls with their results, and returns them in the order that they began.
func (v *SetVerdict) gather(events []Event, b bounds) []*call {
	var calls []*call
	pending := map[callID]Event{}
	for _, e := range events {
		switch {
		case e.Kind == Gap || e.Kind == Rebuild || e.Kind == NewProducer:
			v.Mishaps[e.Kind]++
		case !e.Kind.OnSet():
		case e.Result == Pending:
			pending[idOf(e)] = e
		default:
			delete(pending, idOf(e))
			calls = append(calls, b.callOf(e))
			if e.Result == True || e.Result == False {
				v.Answered[e.Kind]++
			}
		}
	}
	for _, e := range pending {
		calls = append(calls, b.callOf(e))
	}
	for _, c := range calls {
		switch c.result {
		case Unknown:
			v.Unknown++
		case Failed:
			v.Failed++
		}
	}
	slices.SortFunc(calls, byBeginning)
	return calls
}

func byBeginning(a, b *call) int { return cmp.Compare(a.began, b.began) }

// idHistory is the calls that bear on one ID, in the order that they began.
type idHistory []*call

func (h idHistory) operations() []porcupine.Operation {
	operations := make([]porcupine.Operation, len(h))
	for i, c := range h {
		operations[i] = porcupine.Operation{Input: c, Call: int64(c.effect.from), Return: int64(c.effect.to)}
	}
	return operations
}

func (h idHistory) check(limit time.Duration) porcupine.CheckResult {
	if slices.ContainsFunc(h, func(c *call) bool { return c.replica == 0 }) {
		return porcupine.Unknown // more processes than a set of replicas holds
	}
	return porcupine.CheckOperationsTimeout(setModel(), h.operations(), limit)
}

// explain lists the calls, and marks the one at which the longest legal order is stuck.
func (h idHistory) explain(limit time.Duration) (string, time.Duration) {
	_, info := porcupine.CheckOperationsVerbose(setModel(), h.operations(), limit)
	var longest []int
	for _, order := range slices.Concat(info.PartialLinearizations()...) {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var stuck *call
	for i, c := range h {
		if !slices.Contains(longest, i) && (stuck == nil || c.effect.to < stuck.effect.to) {
			stuck = c
		}
	}

	var text strings.Builder
	for _, c := range h {
		fmt.Fprintf(&text, "%s to %s: process %d, %v, %v", Seconds(c.began), Seconds(c.returned), c.process, c.kind, c.result)
		if c.effect != (span{c.began, c.returned}) {
			fmt.Fprintf(&text, "; may count from %s to %s", Seconds(c.effect.from), Seconds(c.effect.to))
		}
		if c.hiddenFrom != 0 {
			text.WriteString("; a gap or a rebuild may hide it")
		}
		if c == stuck {
			text.WriteString("  <== fits nowhere")
		}
		text.WriteString("\n")
	}
	return text.String(), cmp.Or(stuck, h[len(h)-1]).began
}
