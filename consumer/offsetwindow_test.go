//go:build cgo

package consumer

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/internal/commitmeta"
)

// The window is driven at random beside a plain list of all entries, with gaps in the offsets as
// compaction and transactions leave them.
func TestTheWindowNeverCommitsPastAnUnfinishedRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The start may lie beyond the first record, as an out-of-range offset does.
		w := newOffsetWindow(rapid.Int64Range(noOffset, 20).Draw(t, "start"))
		var all, taken []*entry
		finished := map[*entry]bool{}
		unfinished := func() []*entry {
			return slices.DeleteFunc(slices.Clone(all), func(e *entry) bool { return finished[e] })
		}
		last := int64(-1)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				entries := make([]entry, rapid.IntRange(1, 4).Draw(t, "count"))
				for i := range entries {
					last += rapid.Int64Range(1, 3).Draw(t, "step")
					entries[i].offset, entries[i].size = last, 10
					all = append(all, &entries[i])
				}
				w.add(entries)
			},
			"reach the end": func(t *rapid.T) {
				last += rapid.Int64Range(0, 3).Draw(t, "markers")
				w.skipTo(last + 1)
			},
			"take": func(t *rapid.T) {
				limit := rapid.IntRange(1, 5).Draw(t, "limit")
				want := slices.DeleteFunc(unfinished(), func(e *entry) bool { return slices.Contains(taken, e) })
				got := w.take(limit, func(*entry) bool { return true })
				if !slices.Equal(got, want[:min(limit, len(want))]) {
					t.Fatalf("took %d entries that are not the oldest of the %d waiting", len(got), len(want))
				}
				taken = append(taken, got...)
			},
			"give back": func(t *rapid.T) {
				n := rapid.IntRange(0, len(taken)).Draw(t, "keep")
				w.requeue(taken[n:])
				taken = taken[:n]
			},
			"finish": func(t *rapid.T) {
				if len(all) == 0 {
					return
				}
				e := all[rapid.IntRange(0, len(all)-1).Draw(t, "entry")]
				if w.finish(e) == finished[e] {
					t.Fatal("an entry must finish exactly once")
				}
				finished[e] = true
			},
			"": func(t *rapid.T) {
				open, point, held := unfinished(), w.commitPoint(), 0
				switch {
				case len(open) > 0:
					i := slices.Index(all, open[0])
					if held = len(all) - i; point > open[0].offset || i > 0 && point <= all[i-1].offset {
						t.Fatalf("commit point %d, with offset %d the oldest unfinished", point, open[0].offset)
					}
				case len(all) > 0 && point != last+1:
					t.Fatalf("commit point %d, with all up to %d finished", point, last)
				}
				point, ahead := w.handOver()
				for _, e := range all {
					if e.offset >= point && ahead.Contains(e.offset) != finished[e] || ahead.Contains(last+1) {
						t.Fatalf("%v is finished beyond %d, but offset %d is finished: %v", ahead, point, e.offset, finished[e])
					}
				}
				if len(w.entries) != held || w.bytes != 10*held {
					t.Fatalf("holds %d entries and %d bytes, want %d entries", len(w.entries), w.bytes, held)
				}
			},
		})
	})
}

func TestTheWindowDoesNotCommitPastWhereTheLogStartedOver(t *testing.T) {
	w, entries := newOffsetWindow(9), []entry{{offset: 9}}
	w.add(entries)
	w.truncate(2)
	w.finish(&entries[0])
	if got := w.commitPoint(); got != 2 {
		t.Errorf("commit point %d, want 2", got)
	}
}

func TestWhatTheLastOwnerFinishedIsSkippedAndHandedOn(t *testing.T) {
	inherited := commitmeta.Finished{{From: 6, To: 7}, {From: 8, To: 12}}
	w := newOffsetWindow(5)
	w.inherited = inherited
	w.add([]entry{{offset: 5}, {offset: 6}, {offset: 7}, {offset: 8}})
	if _, got := w.handOver(); len(w.waiting) != 2 || !slices.Equal(got, inherited) {
		t.Errorf("%d entries wait, and %v is handed on", len(w.waiting), got)
	}

	w = newOffsetWindow(5)
	w.inherited = inherited
	if w.add([]entry{{offset: 0}, {offset: 6}}); len(w.waiting) != 2 {
		t.Error("a record was skipped in a log that started over")
	}

	w = newOffsetWindow(5)
	w.inherited = inherited
	w.skipTo(9)
	if w.add([]entry{{offset: 9}}); len(w.waiting) != 1 {
		t.Error("a record was skipped in a log that had ended before it")
	}
}

func TestBatchesGrowOnlyWhileTheTargetIsQuick(t *testing.T) {
	for perRecord, want := range map[time.Duration]int{
		time.Microsecond: largestBatch, time.Millisecond: 50, 20 * time.Millisecond: 2, time.Minute: 1,
	} {
		for _, size := range []int{1, largestBatch} {
			for range 10 {
				size = nextBatchSize(size, size, report{count: size, took: time.Duration(size) * perRecord})
			}
			if size != want {
				t.Errorf("at %s a record, batches settle at %d, want %d", perRecord, size, want)
			}
		}
	}
	size := 1
	for range 10 {
		size = nextBatchSize(size, size, report{})
	}
	if size != blindBatch {
		t.Errorf("on duplicates alone, batches settle at %d, want %d", size, blindBatch)
	}
}
