package consumer

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// entry is a fetched record on its way to being finished.
type entry struct {
	message *kafka.Message
	offset  int64
	size    int

	// These belong to whoever took the entry from the ledger.
	id        string
	duplicate bool // known to be one, and still to be delivered in observe mode
	buried    bool // written to the dead-letter topic
	failures  int
	lastError error
	retryAt   time.Time
	backoff   *backoff.ExponentialBackOff

	handled  atomic.Bool // done, or buried: never deliver it again
	covered  atomic.Bool // it is finished as soon as its ID is stored, and id will not change
	finished bool        // belongs to the ledger
}

// noOffset is the commit point of a partition in which there is nothing to commit.
const noOffset = -1

// ledger is one partition's offset bookkeeping. Entries are added in order, taken in order, and
// finished or given back in any order. It has no lock, clock or I/O.
type ledger struct {
	window  []*entry // from the oldest unfinished entry on
	waiting []*entry // not taken, by offset
	bytes   int      // of the window
	next    int64    // all below it is finished
	ceiling int64    // where the log was last seen to start over, or noOffset
}

func newLedger(next int64) ledger {
	return ledger{next: next, ceiling: noOffset}
}

// add appends entries, whose offsets must ascend from those before.
func (l *ledger) add(entries []entry) {
	for i := range entries {
		l.window = append(l.window, &entries[i])
		l.waiting = append(l.waiting, &entries[i])
		l.bytes += entries[i].size
	}
}

// take removes up to limit of the oldest waiting entries, stopping before one that is not wanted.
func (l *ledger) take(limit int, wanted func(*entry) bool) []*entry {
	var taken []*entry
	passed := 0
	for _, e := range l.waiting {
		if !e.finished {
			if len(taken) == limit || !wanted(e) {
				break
			}
			if taken == nil {
				taken = make([]*entry, 0, min(limit, len(l.waiting)))
			}
			taken = append(taken, e)
		}
		passed++
	}
	l.waiting = dropFront(l.waiting, passed)
	return taken
}

// giveBack makes taken entries wait again, each in its place.
func (l *ledger) giveBack(entries []*entry) {
	if len(entries) == 0 {
		return
	}
	l.waiting = slices.Insert(l.waiting, 0, entries...)
	slices.SortFunc(l.waiting, func(a, b *entry) int { return cmp.Compare(a.offset, b.offset) })
}

// finish reports whether the entry was unfinished until now.
func (l *ledger) finish(e *entry) bool {
	if e.finished {
		return false
	}
	e.finished = true
	passed := 0
	for ; passed < len(l.window) && l.window[passed].finished; passed++ {
		l.next = l.window[passed].offset + 1
		l.bytes -= l.window[passed].size
	}
	l.window = dropFront(l.window, passed)
	return true
}

// oldest returns the entry that holds the commit point back, or nil.
func (l *ledger) oldest() *entry {
	if len(l.window) == 0 {
		return nil
	}
	return l.window[0]
}

// startOver notes that the log has other records from offset on, which no commit may pass.
func (l *ledger) startOver(offset int64) {
	l.ceiling = offset
}

// commitPoint returns the offset to commit, or noOffset.
func (l *ledger) commitPoint() int64 {
	point := l.next
	if e := l.oldest(); e != nil {
		point = min(point, e.offset) // the start may have been out of range
	}
	if l.ceiling != noOffset {
		point = min(point, l.ceiling)
	}
	return point
}

// dropFront lets the dropped entries be collected while the array lives on.
func dropFront(entries []*entry, n int) []*entry {
	clear(entries[:n])
	return entries[n:]
}
