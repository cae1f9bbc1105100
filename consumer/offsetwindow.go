//go:build cgo

package consumer

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/commitmeta"
	"github.com/seenlog/seenlog/internal/record"
)

// entry is a fetched record on its way to being finished.
type entry struct {
	message *kafka.Message
	offset  int64
	size    int

	// These belong to whoever took the entry from the window.
	id           string
	digest       record.Digest // of the payload, with WithConflictCheck
	positional   bool          // it has no ID of its own
	duplicate    bool          // known to be one, and still to be delivered in observe mode, or dead-lettered
	conflict     bool          // a duplicate with another payload
	rejected     bool          // it is bad input, as lastError says, and not for the target
	deadLettered bool          // written to the dead-letter topic
	failures     int
	lastError    error
	retryAt      time.Time
	backoff      *backoff.ExponentialBackOff

	handled     atomic.Bool // done, or dead-lettered: never deliver it again
	awaitsStore atomic.Bool // it is finished as soon as its ID is stored, and id will not change
	traced      sync.Once   // reports its drop; whoever else comes to finish it waits for that
	finished    bool        // belongs to the window
}

// noOffset is the commit point of a partition in which there is nothing to commit.
const noOffset = -1

// offsetWindow is one partition's offset bookkeeping. Entries are added in order, taken in order, and
// finished or requeued in any order. It has no lock, clock or I/O.
type offsetWindow struct {
	entries     []*entry // from the oldest unfinished entry on
	waiting     []*entry // not taken, by offset
	bytes       int      // of the window
	next        int64    // all below it is finished
	end         int64    // all below it was added, or holds no record
	truncatedAt int64    // where the log was last seen to start over, or noOffset

	inherited commitmeta.Finished // by the partition's last owner, beyond its commit
}

func newOffsetWindow(next int64) offsetWindow {
	return offsetWindow{next: next, end: next, truncatedAt: noOffset}
}

// add appends entries, whose offsets must ascend from those before. It leaves out those that the
// last owner finished.
func (w *offsetWindow) add(entries []entry) {
	if len(w.entries) == 0 {
		w.next = w.end
	}
	for i := range entries {
		if entries[i].offset < w.end { // the start was out of range, so this is not the log that the last owner read
			w.inherited = nil
		}
		w.end = entries[i].offset + 1
		if w.inherited.Contains(entries[i].offset) {
			continue
		}
		w.entries = append(w.entries, &entries[i])
		w.waiting = append(w.waiting, &entries[i])
		w.bytes += entries[i].size
	}
}

// skipTo notes that the log ends at offset, and no record is left to add. What lies between are
// transaction markers, aborted records, or records that were compacted away.
func (w *offsetWindow) skipTo(offset int64) {
	if n := len(w.inherited); offset < w.end || n > 0 && offset < w.inherited[n-1].To { // the last owner read a longer log
		w.inherited = nil
	}
	w.end = offset
}

// take removes up to limit of the oldest waiting entries, stopping before one that is not wanted.
func (w *offsetWindow) take(limit int, wanted func(*entry) bool) []*entry {
	var taken []*entry
	passed := 0
	for _, e := range w.waiting {
		if !e.finished {
			if len(taken) == limit || !wanted(e) {
				break
			}
			if taken == nil {
				taken = make([]*entry, 0, min(limit, len(w.waiting)))
			}
			taken = append(taken, e)
		}
		passed++
	}
	w.waiting = dropFront(w.waiting, passed)
	return taken
}

// requeue makes taken entries wait again, each in its place.
func (w *offsetWindow) requeue(entries []*entry) {
	if len(entries) == 0 {
		return
	}
	w.waiting = slices.Insert(w.waiting, 0, entries...)
	slices.SortFunc(w.waiting, func(a, b *entry) int { return cmp.Compare(a.offset, b.offset) })
}

// finish reports whether the entry was unfinished until now.
func (w *offsetWindow) finish(e *entry) bool {
	if e.finished {
		return false
	}
	e.finished = true
	passed := 0
	for ; passed < len(w.entries) && w.entries[passed].finished; passed++ {
		w.next = w.entries[passed].offset + 1
		w.bytes -= w.entries[passed].size
	}
	w.entries = dropFront(w.entries, passed)
	return true
}

// oldest returns the entry that holds the commit point back, or nil.
func (w *offsetWindow) oldest() *entry {
	if len(w.entries) == 0 {
		return nil
	}
	return w.entries[0]
}

// truncate notes that the log has other records from offset on, which no commit may pass.
func (w *offsetWindow) truncate(offset int64) {
	w.truncatedAt = offset
}

// commitPoint returns the offset to commit, or noOffset.
func (w *offsetWindow) commitPoint() int64 {
	point := w.end
	if e := w.oldest(); e != nil {
		point = min(w.next, e.offset) // the start may have been out of range
	}
	if w.truncatedAt != noOffset {
		point = min(point, w.truncatedAt)
	}
	return point
}

// handOver returns the offset for the last commit, and what the next owner may skip from there on.
func (w *offsetWindow) handOver() (point int64, ahead commitmeta.Finished) {
	point = w.commitPoint()
	if w.truncatedAt != noOffset || len(w.inherited) == 0 && !slices.ContainsFunc(w.entries, func(e *entry) bool { return e.finished }) {
		return point, nil
	}
	if point == noOffset {
		point = w.oldest().offset
	}
	from := point
	for _, e := range w.entries {
		if !e.finished {
			ahead, from = ahead.With(from, e.offset), e.offset+1
		}
	}
	ahead = ahead.With(from, w.end)
	for _, r := range w.inherited {
		ahead = ahead.With(max(r.From, w.end), r.To)
	}
	return point, ahead
}

// dropFront lets the dropped entries be collected while the array lives on.
func dropFront(entries []*entry, n int) []*entry {
	clear(entries[:n])
	return entries[n:]
}
