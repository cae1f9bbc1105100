package history

import (
	"slices"
	"testing"
	"time"
)

// op is a call on ID 0 by a process, between two times in seconds.
func op(process uint16, kind Kind, result Result, began, returned int) Event {
	return Event{Process: process, Kind: kind, Result: result, Began: second(began), At: second(returned)}
}

func second(n int) time.Duration { return time.Duration(n) * time.Second }

func mishap(process uint16, kind Kind, at int) Event {
	return op(process, kind, True, at, at)
}

func numbered(events []Event) []Event {
	events = slices.Clone(events)
	for i := range events {
		events[i].Call = uint32(i)
	}
	return events
}

func TestSetModel(t *testing.T) {
	const a, b = 1, 2
	won := op(a, Add, True, 1, 2)
	failed := op(a, Add, Unknown, 1, 2)
	seen := op(b, Contains, True, 3, 4)

	legal := map[string][]Event{
		"one winner of a race":            {op(a, Add, False, 1, 4), op(b, Add, True, 2, 3)},
		"a second win after a remove":     {won, op(b, Remove, True, 3, 4), op(b, Add, True, 5, 6)},
		"a failed add that is never seen": {failed, op(b, Contains, False, 3, 4), op(b, Add, True, 5, 6)},
		"a failed add that lands late":    {failed, op(b, Contains, False, 3, 4), op(b, Contains, True, 5, 6)},
		"a failed remove that lands late": {won, op(a, Remove, Unknown, 2, 3), seen, op(b, Add, True, 5, 6)},
		"an add cut short by a kill":      {op(a, Add, Pending, 1, 1), seen},
		"a failed Contains":               {won, op(b, Contains, Failed, 3, 4), op(b, Contains, Pending, 5, 5)},

		"the flag is taken after others saw the ID": {failed, seen, op(b, Add, False, 5, 6), op(a, Add, True, 7, 8), op(a, Add, False, 9, 10)},
		"no flag before the add has failed":         {op(a, Add, Unknown, 1, 9), seen, op(a, Add, False, 5, 6), op(a, Add, True, 10, 11)},
		"no flag for a failed add that lost":        {op(b, Add, True, 0, 1), failed, op(a, Add, False, 3, 4)},
		"a killed add had taken the flag":           {failed, seen, op(a, Add, Pending, 5, 5), op(a, Add, False, 6, 7)},
		"a rebuild finds the win compacted":         {failed, seen, mishap(a, Rebuild, 5), op(a, Add, False, 6, 7)},
		"a gap hides the win":                       {failed, seen, mishap(a, Gap, 5), op(a, Add, False, 6, 7)},
		"a rebuild finds the rival compacted":       {failed, op(b, Add, True, 3, 4), mishap(a, Rebuild, 5), op(a, Add, True, 6, 7)},
		"a gap hides the rival":                     {failed, op(b, Add, True, 3, 4), mishap(a, Gap, 5), op(a, Add, True, 6, 7)},
	}
	illegal := map[string][]Event{
		"two winners":                           {won, op(b, Add, True, 1, 2)},
		"no winner":                             {op(a, Add, False, 1, 2), op(b, Add, False, 1, 2)},
		"a stale absence":                       {won, op(b, Contains, False, 3, 4)},
		"a stale presence":                      {won, op(a, Remove, True, 3, 4), op(b, Add, False, 5, 6)},
		"two removes find one ID":               {won, op(a, Remove, True, 3, 4), op(b, Remove, True, 3, 4)},
		"a remove misses the ID":                {won, op(b, Remove, False, 3, 4)},
		"a mark from a refused add":             {op(a, Add, Failed, 1, 2), seen},
		"a failed add seen before it was made":  {op(b, Contains, True, 0, 0), failed},
		"a failed add that lands twice":         {failed, seen, op(b, Remove, True, 5, 6), op(b, Contains, True, 7, 8)},
		"the flag is taken on another replica":  {failed, seen, op(b, Add, True, 5, 6)},
		"the flag is taken twice":               {failed, seen, op(a, Add, True, 5, 6), op(a, Add, True, 7, 8)},
		"the flag is forgotten":                 {failed, seen, op(a, Add, False, 5, 6)},
		"a flag for a failed add that lost":     {failed, op(b, Add, True, 3, 4), op(a, Add, True, 5, 6)},
		"the flag outlives a remove":            {failed, op(b, Remove, True, 3, 4), op(b, Add, True, 5, 6), op(a, Add, True, 7, 8)},
		"a rebuild with no failed add":          {op(b, Add, True, 3, 4), mishap(a, Rebuild, 5), op(a, Add, True, 6, 7)},
		"a gap with no failed add":              {op(b, Add, True, 3, 4), mishap(a, Gap, 5), op(a, Add, True, 6, 7)},
		"a gap on another replica":              {failed, op(b, Add, True, 3, 4), mishap(b, Gap, 5), op(a, Add, True, 6, 7)},
		"a gap before the failed add":           {mishap(a, Gap, 0), failed, op(b, Add, True, 3, 4), op(a, Add, True, 6, 7)},
		"a gap after the second true":           {failed, op(b, Add, True, 3, 4), op(a, Add, True, 5, 6), mishap(a, Gap, 7)},
		"a gap gives two trues for one failure": {failed, seen, mishap(a, Gap, 5), op(a, Add, True, 6, 7), op(a, Add, True, 8, 9)},
	}
	for wantIllegal, histories := range []map[string][]Event{legal, illegal} {
		for name, events := range histories {
			if v := CheckSet(numbered(events), time.Minute); len(v.Illegal) != wantIllegal || len(v.Undecided) > 0 {
				t.Errorf("%s: got %+v, want %d illegal", name, v, wantIllegal)
			}
		}
	}
}

func TestIDsAreCheckedApart(t *testing.T) {
	other := op(2, Add, True, 3, 4)
	other.Key = 1
	if v := CheckSet(numbered([]Event{op(1, Add, True, 1, 2), other}), time.Minute); v.IDs != 2 || len(v.Illegal) > 0 {
		t.Errorf("got %+v, want two legal IDs", v)
	}
}

func TestAHistoryTooHardToCheckIsUndecided(t *testing.T) {
	for _, unknown := range []int{maxUnknownAdds, maxUnknownAdds + 1} {
		events := slices.Repeat([]Event{op(1, Add, Unknown, 1, 2)}, unknown)
		events = append(events, op(2, Contains, True, 3, 4), op(2, Contains, False, 5, 6))
		if v := CheckSet(numbered(events), time.Millisecond); len(v.Undecided) != 1 {
			t.Errorf("%d unknown adds: %d IDs are undecided, want 1", unknown, len(v.Undecided))
		}
	}
}
