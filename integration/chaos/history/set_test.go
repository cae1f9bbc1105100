package history

import (
	"slices"
	"strings"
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

// about moves an event to another ID, or a gap to another partition.
func about(key uint32, e Event) Event {
	e.Key = key
	return e
}

func numbered(events []Event) []Event {
	events = slices.Clone(events)
	for i := range events {
		events[i].Call = uint32(i)
	}
	return events
}

const a, b = 1, 2

type histories map[string][]Event

// compacted has ID 0 at home in partition 0, and lets gaps excuse what they can.
var compacted = Rules{Strict: true, Partitions: 2, Compacted: true}

func judgeAll(t *testing.T, rules Rules, faults []Fault, legal, illegal histories) {
	t.Helper()
	for wantIllegal, all := range []histories{legal, illegal} {
		for name, events := range all {
			if v := CheckSet(numbered(events), rules, faults, time.Minute); len(v.Illegal) != wantIllegal || len(v.Undecided) > 0 {
				t.Errorf("%s: %d IDs are illegal and %d undecided, want %d illegal", name, len(v.Illegal), len(v.Undecided), wantIllegal)
			}
		}
	}
}

func TestSetModel(t *testing.T) {
	won := op(a, Add, True, 1, 2)
	failed := op(a, Add, Unknown, 1, 2)
	seen := op(b, Contains, True, 3, 4)

	legal := histories{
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
		"a gap after the flag was taken":            {failed, seen, op(a, Add, True, 5, 6), mishap(a, Gap, 7)},
		"a gap hides the win":                       {failed, seen, mishap(a, Gap, 5), op(a, Add, False, 6, 7)},
		"a rebuild finds the rival compacted":       {failed, op(b, Add, True, 3, 4), mishap(a, Rebuild, 5), op(a, Add, True, 6, 7)},
		"a gap hides the rival":                     {failed, op(b, Add, True, 3, 4), mishap(a, Gap, 5), op(a, Add, True, 6, 7)},
	}
	illegal := histories{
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
	judgeAll(t, compacted, nil, legal, illegal)
}

// Each wrong history here has a gap, a rebuild or a failure that cannot be to blame.
func TestExcusesExpire(t *testing.T) {
	failed, rival, seen := op(a, Add, Unknown, 1, 2), op(b, Add, True, 3, 4), op(b, Contains, True, 3, 4)
	synced, gap, again := mishap(a, Synced, 5), mishap(a, Gap, 6), op(a, Add, True, 50, 51)
	removed, readded := op(b, Remove, True, 10, 11), op(b, Add, True, 12, 13)
	replaced := mishap(a, NewProducer, 2)

	judgeAll(t, compacted, nil, histories{
		"a gap while the record is unread":         {failed, rival, gap, mishap(a, Synced, 7), again},
		"a gap hides the remove of a win":          {failed, seen, synced, removed, readded, mishap(a, Gap, 14), mishap(a, Synced, 15), again},
		"a gap while an old producer's may land":   {failed, replaced, rival, synced, gap, again},
		"an old producer's record lands after new": {failed, replaced, synced, op(b, Contains, False, 6, 7), op(b, Contains, True, 50, 51)},
		"a rebuild forgets a win":                  {failed, seen, synced, mishap(a, Rebuild, 6), op(a, Add, False, 50, 51)},
	}, histories{
		"a second true for a gap after the record was read":     {failed, rival, synced, gap, again},
		"a second true for a rebuild after the record was read": {failed, rival, synced, mishap(a, Rebuild, 6), again},
		"a win is missed for a gap after the record was read":   {failed, seen, synced, gap, op(a, Add, False, 50, 51)},
		"a second true for a gap in another partition":          {failed, rival, about(1, gap), again},
		"a gap's excuse outlives a remove that was read":        {failed, rival, gap, mishap(a, Synced, 7), removed, readded, again},
		"a gap's excuse outlives the retry's answer":            {failed, rival, gap, mishap(a, Synced, 7), op(a, Add, False, 8, 9), again},
		"a gap hides a remove that was read":                    {failed, seen, synced, removed, readded, mishap(a, Synced, 14), mishap(a, Gap, 15), again},
		"a gap long after an old producer's last chance":        {failed, replaced, rival, synced, mishap(a, Synced, 20), mishap(a, Gap, 30), again},
		"a failed add lands after a later Sync":                 {failed, synced, op(b, Contains, False, 6, 7), op(b, Contains, True, 50, 51)},
		"a failed remove lands after a later Sync":              {op(b, Add, True, 0, 1), op(a, Remove, Unknown, 1, 2), synced, op(b, Contains, True, 6, 7), again},
		"an old producer's record lands long after":             {failed, replaced, synced, op(b, Contains, False, 20, 21), op(b, Contains, True, 50, 51)},
	})

	uncompacted := Rules{Strict: true, Partitions: 2}
	judgeAll(t, uncompacted, nil, nil, histories{"a gap within the compaction lag": {failed, rival, gap, again}})

	killed := op(a, Add, Pending, 1, 1)
	judgeAll(t, compacted, fault(a, Kills, 2, 30), histories{
		"a dead process's record is held up": {killed, op(b, Contains, False, 28, 29), op(b, Contains, True, 60, 61)},
	}, histories{
		"a dead process's record lands after the faults": {killed, op(b, Contains, False, 50, 51), op(b, Contains, True, 60, 61)},
	})
}

func TestBatchesAndClears(t *testing.T) {
	won, cleared := op(a, AddBatch, True, 1, 2), about(7, op(b, Clear, True, 3, 4))
	failed, seen := op(a, AddBatch, Unknown, 1, 2), op(b, Contains, True, 2, 3)
	judgeAll(t, compacted, nil, histories{
		"a failed batch keeps its win":        {failed, seen, op(a, Add, True, 5, 6)},
		"a refused batch borrows a win":       {failed, seen, op(a, AddBatch, Failed, 4, 7), op(a, Add, False, 5, 6), op(a, Add, True, 8, 9)},
		"a second win after a clear":          {won, cleared, op(b, Add, True, 5, 6)},
		"an add beside a clear survives it":   {op(a, Add, True, 1, 4), cleared, op(b, Contains, True, 5, 6)},
		"a failed clear lands, or does not":   {won, op(b, Clear, Unknown, 3, 4), op(a, Contains, True, 5, 6), op(a, Contains, False, 7, 8)},
		"a clear before the ID's first calls": {cleared, op(a, Add, True, 5, 6), op(a, Contains, True, 7, 8)},
	}, histories{
		"a batch wins beside an Add":      {won, op(b, Add, True, 1, 2)},
		"a failed batch drops its win":    {failed, seen, op(a, AddBatch, False, 5, 6)},
		"a refused batch keeps a win":     {failed, seen, op(a, AddBatch, Failed, 4, 5), op(a, Add, False, 6, 7)},
		"an ID survives a clear":          {won, cleared, op(a, Contains, True, 5, 6)},
		"an owed win survives a clear":    {failed, seen, op(b, Clear, True, 4, 5), op(b, Add, True, 6, 7), op(a, Add, True, 8, 9)},
		"a clear takes a later ID":        {cleared, op(a, Add, True, 5, 6), op(a, Contains, False, 7, 8)},
		"a refused clear takes an ID":     {won, op(b, Clear, Failed, 3, 4), op(a, Contains, False, 5, 6)},
		"a failed clear takes a later ID": {op(b, Clear, Unknown, 0, 0), mishap(b, Synced, 0), won, op(a, Contains, False, 5, 6)},
	})
}

func TestDefaultMode(t *testing.T) {
	won, removed := op(a, Add, True, 1, 2), op(a, Remove, True, 3, 4)
	stale := histories{
		"an absence not yet corrected": {won, op(b, Contains, False, 3, 4)},
		"a duplicate that was removed": {won, removed, op(b, Add, False, 5, 6)},
		"an owed win that was removed": {op(b, Add, Unknown, 0, 1), removed, op(b, Add, True, 5, 6), op(a, Add, True, 7, 8)},
	}
	judgeAll(t, compacted, nil, nil, stale)
	judgeAll(t, Rules{Partitions: 2}, nil, stale, histories{
		"two winners":                        {won, op(b, Add, True, 3, 4)},
		"a win on a stale absence":           {op(b, Add, Failed, 0, 0), op(a, Add, True, 1, 2), op(a, Remove, True, 3, 4), op(a, Add, True, 5, 6), op(b, Add, True, 7, 8)},
		"a stale Remove":                     {won, op(b, Remove, False, 3, 4)},
		"a duplicate from the future":        {op(b, Add, False, 0, 0), won},
		"its own add is not seen":            {won, op(a, Contains, False, 3, 4)},
		"its own remove is not seen":         {won, removed, op(a, Add, False, 5, 6)},
		"its own clear is not seen":          {won, op(b, Clear, True, 3, 4), op(b, Contains, True, 5, 6)},
		"an answer older than the last":      {won, op(b, Contains, True, 3, 4), op(b, Contains, False, 5, 6)},
		"an answer older than a Sync":        {won, mishap(b, Synced, 3), op(b, Contains, False, 4, 5)},
		"an answer older than it is trusted": {won, op(b, Contains, False, 13, 14)},
	})
}

func TestTTL(t *testing.T) {
	won, synced := op(a, Add, True, 1, 2), mishap(b, Synced, 3)
	later := func(at int, kind Kind, result Result) []Event {
		return []Event{mishap(b, Synced, at), op(b, kind, result, at, at)}
	}
	history := func(first []Event, more ...[]Event) []Event { return append(first, slices.Concat(more...)...) }
	judgeAll(t, Rules{Partitions: 1, TTL: second(20)}, nil, histories{
		"a second win after the TTL":      history([]Event{won}, later(20, Add, False), later(23, Add, True)),
		"a lost race extends it":          history([]Event{won, op(b, Add, False, 1, 9)}, later(25, Contains, True)),
		"a failed add extends it":         history([]Event{won, op(b, Add, Unknown, 1, 9), mishap(b, Synced, 9)}, later(25, Contains, True)),
		"an owed win expires with the ID": history([]Event{op(b, Add, Unknown, 1, 2), synced}, later(30, Add, True), later(31, Add, False)),
	}, histories{
		"a second win within the TTL": history([]Event{won}, later(20, Add, True)),
		"forgotten early":             history([]Event{won}, later(20, Contains, False)),
		"remembered late":             history([]Event{won}, later(23, Contains, True)),
		"a duplicate after the TTL":   history([]Event{won}, later(23, Add, False)),
		"a hit extends it":            history([]Event{won}, later(15, Add, False), later(25, Contains, True)),
		"two winners after the TTL":   history([]Event{won, op(a, Add, True, 23, 24)}, later(23, Add, True)),
	})
}

func TestEviction(t *testing.T) {
	won, again := op(a, Add, True, 1, 2), op(b, Add, True, 20, 21)
	other := func(key uint32, at int) Event { return about(key, op(a, Add, True, at, at)) }
	hit := func(process uint16) []Event {
		return []Event{won, other(1, 3), mishap(process, Synced, 4), op(process, Add, False, 5, 6), other(2, 7), again}
	}
	judgeAll(t, Rules{Partitions: 1, Capacity: 2}, nil, histories{
		"a second win after enough others":  {won, other(1, 3), other(2, 4), again},
		"a hit elsewhere does not keep it":  hit(a),
		"a Contains does not keep it":       {won, other(1, 3), mishap(b, Synced, 4), op(b, Contains, True, 5, 6), other(2, 7), again},
		"one replica forgets, and not both": {won, other(1, 3), other(2, 4), op(b, Contains, False, 20, 21), op(a, Contains, True, 22, 23)},
	}, histories{
		"too few others":            {won, other(1, 3), again},
		"one other, twice":          {won, other(1, 3), about(1, op(a, Add, False, 4, 4)), again},
		"others that came before":   {other(1, 0), other(2, 0), won, again},
		"others that came after":    {won, again, other(1, 30), other(2, 30)},
		"others that were not hit":  {won, about(1, op(b, Contains, False, 3, 3)), about(2, op(b, Contains, False, 3, 3)), again},
		"a hit did not keep it":     hit(b),
		"two winners after it left": {won, other(1, 3), other(2, 4), again, op(a, Add, True, 20, 21)},
	})
}

func TestIDsAreCheckedApart(t *testing.T) {
	judgeAll(t, compacted, nil, histories{"two IDs": {op(a, Add, True, 1, 2), about(1, op(b, Add, True, 3, 4))}}, nil)
}

func TestAnOffenceNamesTheCallThatFitsNowhere(t *testing.T) {
	events := []Event{op(a, Add, True, 1, 2), op(b, Contains, True, 3, 4), op(b, Add, True, 5, 6), op(a, Contains, True, 7, 8)}
	calls, at := CheckSet(numbered(events), compacted, nil, time.Minute).Illegal[0].Explain()
	if want := "5.0000 to 6.0000: process 2, Add, true  <== fits nowhere"; !strings.Contains(calls, want) || at != second(5) {
		t.Errorf("got the time %v and\n%swant 5s and %q", at, calls, want)
	}
}

func TestAHistoryTooHardToCheckIsUndecided(t *testing.T) {
	slow := slices.Repeat([]Event{op(a, Add, Unknown, 1, 2)}, 60)
	slow = append(slow, op(b, Contains, True, 3, 4), op(b, Contains, False, 5, 6))
	var crowd []Event
	for process := range uint16(65) {
		crowd = append(crowd, op(1+process, Contains, False, 1, 2))
	}
	for name, events := range (histories{"many failed adds": slow, "many processes": crowd}) {
		if v := CheckSet(numbered(events), compacted, nil, time.Millisecond); len(v.Undecided) != 1 {
			t.Errorf("%s: %d IDs are undecided, want 1", name, len(v.Undecided))
		}
	}
}
