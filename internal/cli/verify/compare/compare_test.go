package compare

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/seenlog/seenlog/internal/record"
)

const (
	hour  = 60 * 60 * 1000
	epoch = 1000 * hour
	ttl   = 100 * hour
)

// listSorter holds every row.
type listSorter struct {
	compare func(a, b *Row) int
	rows    []Row
	sorted  bool
}

func (s *listSorter) Add(row Row) { s.rows = append(s.rows, row) }
func (s *listSorter) Close()      {}

func (s *listSorter) Peek() *Row {
	if !s.sorted {
		slices.SortFunc(s.rows, func(a, b Row) int { return s.compare(&a, &b) })
		s.sorted = true
	}
	if len(s.rows) == 0 {
		return nil
	}
	return &s.rows[0]
}

func (s *listSorter) Pop() Row {
	row := s.rows[0]
	s.rows = s.rows[1:]
	return row
}

func keyOf(text string) Key {
	sum := sha256.Sum256([]byte(text))
	return KeyOf(record.Fingerprint(sum[:]))
}

// world has a list of words for each partition. A word is a record: "a" has the ID a, "a/2" has it with another
// payload, "?a" has none, "!a" is refused, and "a@5" has the timestamp of hour 5. The first so many may be cut.
type world struct {
	Setup
	sources, target [][]string
	marks           func(*Comparison)
}

func newWorld(sources, target [][]string) *world {
	w := &world{sources: sources, target: target, Setup: Setup{TTL: ttl, Now: epoch + 50*hour, Limit: 100, Target: make([]Log, len(target))}}
	for s, words := range sources {
		w.Streams = append(w.Streams, Stream{Target: int32(s % len(target)), Done: int64(len(words))})
	}
	return w
}

func readWords(words []string, place int, start int64, take func(Record)) (first int64) {
	var watermark int64
	for i, word := range words[start:] {
		rest, at, _ := strings.Cut(word, "@")
		hours, _ := strconv.ParseInt(at, 10, 64)
		r := Record{Digest: keyOf("record " + word), Place: int32(place), Offset: start + int64(i), Time: epoch + hours*hour}
		switch word[0] {
		case '?':
			r.Class, r.Key = Plain, r.Digest
		case '!':
			r.Class, r.Key = Refused, keyOf(word)
		default:
			r.ID, _, _ = strings.Cut(rest, "/")
			r.Key = keyOf(r.ID)
		}
		first, watermark = cmp.Or(first, r.Time), max(watermark, r.Time)
		r.Watermark = watermark
		take(r)
	}
	return first
}

func (w *world) report() Report {
	c := New(&w.Setup, func(compare func(a, b *Row) int) Sorter { return &listSorter{compare: compare} })
	for s, words := range w.sources {
		w.Streams[s].StartTime = readWords(words, s, w.Streams[s].Start, c.Original)
	}
	for p, words := range w.target {
		readWords(words, p, w.Target[p].Start, c.Copy)
	}
	if w.marks != nil {
		w.marks(c)
	}
	return c.Report()
}

func partitionsOf(text string) (partitions [][]string) {
	for words := range strings.SplitSeq(text, "|") {
		partitions = append(partitions, strings.Fields(words))
	}
	return partitions
}

// describe gives each finding as its kind, its doubt, and its position in a source, in the target, or in both.
func describe(r Report) string {
	var lines []string
	for _, f := range r.Findings {
		line := string(f.Kind)
		if f.Doubt != "" {
			line += "? " + string(f.Doubt)
		}
		if f.Source != nil {
			line += fmt.Sprintf(" s%d@%d", f.Source.Place, f.Source.Offset)
		}
		if f.Target != nil {
			line += fmt.Sprintf(" t%d@%d", f.Target.Place, f.Target.Offset)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

func marked(id string, mark Mark) func(*world) {
	return func(w *world) { w.marks = func(c *Comparison) { c.Note(keyOf(id), mark) } }
}

func cutBoth(verdict Mark) func(*world) {
	return func(w *world) {
		w.Streams[0].Start, w.Target[0].Start = 1, 1
		if verdict != 0 {
			w.marks = func(c *Comparison) { c.Judged(keyOf("x"), verdict, 0, 2) }
		}
	}
}

func TestFindings(t *testing.T) {
	wonInCompacted := func(offset int64) func(*world) {
		return func(w *world) {
			w.Streams[0].Holes, w.Target[0].Start = true, 1
			w.marks = func(c *Comparison) {
				c.Judged(keyOf("x"), Won, 0, offset)
				c.Judged(keyOf("x"), Dropped, 0, 2)
			}
		}
	}
	outrun := func(from int64, begun bool) func(*world) {
		return func(w *world) { w.Streams[0] = Stream{Log: Log{Start: 2}, From: from, Done: 1, Begun: begun} }
	}
	recreated := func(targetStart int64) func(*world) {
		return func(w *world) {
			w.Target[0] = Log{Start: targetStart, Lost: record.LostLog{UnixMilli: epoch, TargetEnd: 2}}
		}
	}
	raised := func(w *world) {
		w.TTLs = record.TTLHistory{Shortest: 10 * hour, Longest: ttl, ChangedAt: epoch + 20*hour}
	}
	lowered := func(w *world) {
		cutBoth(0)(w)
		w.TTLs = record.TTLHistory{Shortest: ttl, Longest: 3 * ttl, ChangedAt: epoch + 250*hour}
	}
	later := func(w *world) { w.Now = epoch + 500*hour }
	for _, c := range []struct {
		name, sources, target, want string
		change                      func(*world)
	}{
		{"a clean copy", "a b a ?x ?x | c b/2", "a b ?x ?x | c", "", nil},
		{"the other of two copies wins", "a b | b/2 c", "a | b/2 c", "", nil},
		{"a loss", "a b c", "a c", "lost s0@1", nil},
		{"a loss at the end", "a b c", "a b", "lost s0@2", nil},
		{"a loss of an ID with duplicates", "a b c | b/2", "a c |", "lost s0@1", nil},
		{"a loss of one twin without an ID", "?x ?x a", "?x a", "lost s0@1", nil},
		{"a record copied twice", "a b", "a b b", "repeated s0@1 t0@2", nil},
		{"a duplicate that passed", "a | a/2", "a | a/2", "repeated s1@0 t1@0", nil},
		{"a retry that passed", "a a", "a a", "repeated s0@1 t0@1", nil},
		{"a repeat without an ID", "?x", "?x ?x", "repeated s0@0 t0@1", nil},
		{"a swap", "a b c d", "a c b d", "out_of_order s0@1 t0@2", nil},
		{"one early copy is one finding", "a b c d", "d a b c", "out_of_order s0@0 t0@1", nil},
		{"a swap that a twin would hide", "a b a", "b a", "out_of_order s0@0 t0@1", nil},
		{"the later duplicate passed", "a b a/2", "b a/2", "out_of_order s0@0 t0@1", nil},
		{"a swap in one of two merged sources", "a b | c d", "d a c b", "out_of_order s1@0 t0@2", nil},
		{"mirrored sources", "a b | a b", "b a", "", nil},
		{"a wrong partition", "a b | c", "a | c b", "wrong_partition s0@1 t1@1", nil},
		{"a wrong partition without an ID", "a | ?x c", "a ?x | c", "wrong_partition s1@0 t0@1", nil},
		{"a changed payload", "a b c", "a b/2 c", "changed s0@1 t0@1", nil},
		{"a changed timestamp", "a b c", "a b@1 c", "changed s0@1 t0@1", nil},
		{"an invented record", "a b", "a z b", "invented t0@1", nil},
		{"an invented record with a known ID", "a b", "a b a/2", "invented t0@2", nil},

		{"a relay that is behind", "a b c", "a", "", func(w *world) { w.Streams[0].Done = 1 }},
		{"a duplicate whose winner is in flight", "a b | b/2", "a |", "", func(w *world) { w.Streams[1].Done = 0 }},
		{"a loss behind a stale offset", "a b c", "a c", "lost s0@1", func(w *world) { w.Streams[0].Done = 0 }},
		{"no known progress", "a b c d", "a c", "lost s0@1, lost? relay_may_be_behind s0@3", func(w *world) { w.Streams[0].Done = Unknown }},
		{"an open transaction", "a b", "a", "lost? open_transaction s0@1", func(w *world) { w.Target[0].Blocked = true }},
		{"a later start", "a b c a", "c a", "", func(w *world) { w.Streams[0].From = 2 }},
		{"a loss after a later start", "a b c a", "c", "lost s0@3", func(w *world) { w.Streams[0].From = 2 }},

		{"after the TTL", "a a@100", "a a@100", "", later},
		{"just within the TTL", "a a@99", "a a@99", "repeated s0@1 t0@1", later},
		{"a replay after the TTL", "a a b@200 a", "a b@200 a", "", later},
		{"an old retry that passed", "a a b@1", "a a b@1", "repeated s0@1 t0@1", later},
		{"a retry or a replay", "a a b@200", "a a b@200", "repeated? kept_timestamp s0@1 t0@1", later},
		{"after a removal", "a a/2", "a a/2", "", marked("a", Removed)},
		{"twice after one removal", "a a/2 a/3", "a a/2 a/3", "repeated s0@2 t0@2", marked("a", Removed)},
		{"removals that are gone", "a a@1", "a a@1", "repeated? removals_cut s0@1 t0@1", func(w *world) { w.RemovalsFrom = epoch + hour }},
		{"an imported ID", "a b", "b", "", marked("a", Seeded)},
		{"at least once", "a b c b", "a b c b c", "", func(w *world) { w.AtLeastOnce = true }},
		{"a loss at least once", "a b c", "a c c", "lost s0@1", func(w *world) { w.AtLeastOnce = true }},
		{"a dead letter", "a !x b", "a b", "", marked("!x", Letter)},
		{"a refused record that was copied", "a !x b", "a !x b", "unexpected? refused_now s0@1 t0@1", nil},
		{"a missing dead letter", "a !x b", "a b", "lost s0@1", nil},
		{"dead letters that are gone", "a !x b", "a b", "lost? dead_letters_cut s0@1", func(w *world) { w.LettersCut = true }},

		{"a cut source", "a b a/2 c", "a b c", "invented? source_cut t0@0", func(w *world) { w.Streams[0].Start = 1 }},
		{"invented behind a cut", "a b c", "a b z c", "invented t0@2, invented? source_cut t0@0", func(w *world) { w.Streams[0].Start = 1 }},
		{"a cut before --since", "a b@2", "a b@2", "", func(w *world) { w.Streams[0].Start, w.Since = 1, epoch+hour }},
		{"a cut target", "a b c d", "a b d", "lost s0@2, lost? target_cut s0@0", func(w *world) { w.Target[0].Start = 1 }},
		{"a compacted target", "a b c", "a c", "lost? target_compacted s0@1", func(w *world) { w.Target[0].Holes = true }},
		{"a compacted source", "a c", "a b c", "invented? source_cut t0@1", func(w *world) { w.Streams[0].Holes = true }},
		{"both cut", "x b x/2 c", "x b c", "lost? first_copy_deleted s0@2", cutBoth(0)},
		{"both cut, and the relay dropped it", "x b x/2 c", "x b c", "", cutBoth(Dropped)},
		{"both cut, and it had won", "a b x c", "a b c", "lost s0@2", cutBoth(Won)},
		{"both cut, more than a TTL before", "a b x@200 c@200", "a b c@200", "lost s0@2", cutBoth(0)},
		{"a winner that a compacted source still has", "b x x/2 c", "a b c", "lost s0@1", wonInCompacted(1)},
		{"a winner that compaction has removed", "b c x/2", "x b c", "", wonInCompacted(1)},

		{"retention has overtaken the relay", "a b c d", "", "lost? deleted_before_copied s0@1", outrun(0, true)},
		{"it may have done so after --since", "a b c d", "", "lost? deleted_before_copied s0@1", outrun(2, true)},
		{"it has done so before --since", "a b c d", "", "", outrun(3, true)},
		{"a cut before the relay has begun", "a b c d", "", "", outrun(0, false)},

		{"a recreated source", "b/2 c", "a b c", "invented? source_cut t0@0, invented? source_cut t0@1", recreated(0)},
		{"invented after that", "b c", "a b z c", "invented t0@2, invented? source_cut t0@0", recreated(0)},
		{"lost after that", "b c d", "a b d", "lost s0@1, invented? source_cut t0@0", recreated(0)},
		{"a recreated source and a cut target", "c a/2", "a b c", "lost? first_copy_deleted s0@1", recreated(2)},
		{"a repeat before the TTL was raised", "a a@15", "a a@15", "repeated? ttl_changed s0@1 t0@1", raised},
		{"a repeat within either TTL", "a a@5", "a a@5", "repeated s0@1 t0@1", raised},
		{"a repeat after the TTL was raised", "a@20 a@35", "a@20 a@35", "repeated s0@1 t0@1", raised},
		{"both cut, within a former TTL", "a b x@200 c@200", "a b c@200", "lost? first_copy_deleted s0@2", lowered},
	} {
		w := newWorld(partitionsOf(c.sources), partitionsOf(c.target))
		if c.change != nil {
			c.change(w)
		}
		if got := describe(w.report()); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestMoreTwinsThanAreHeld(t *testing.T) {
	twins := slices.Repeat([]string{"?x"}, 2*mostTwins+1)
	if r := newWorld([][]string{twins}, [][]string{twins[1:]}).report(); r.Faults[Lost] != 1 || len(r.Findings) != 1 {
		t.Errorf("got %s", describe(r))
	}
}

func TestLimitKeepsTheEarliestAndCountsAll(t *testing.T) {
	w := newWorld(partitionsOf("a b c d e f g h i j"), partitionsOf(""))
	w.Limit = 2
	if r := w.report(); r.Faults[Lost] != 10 || describe(r) != "lost s0@0, lost s0@1" {
		t.Errorf("got %v: %s", r.Faults, describe(r))
	}
}

func TestRaisesAreBoundedAndNeverTooEarly(t *testing.T) {
	var r raises
	for at := range int64(10 * mostRaises) {
		r.add(at)
	}
	for at := range int64(10*mostRaises - 1) {
		if next := r.after(at); next <= at || next > at+32 || len(r.kept) > mostRaises {
			t.Fatalf("after %d comes %d, of %d kept", at, next, len(r.kept))
		}
	}
}
