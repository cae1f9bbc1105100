package repository

import (
	"math"

	"github.com/seenlog/seenlog/broadcast"
)

// sampleRecords is how many records of each partition the first pass reads. They
// show how many IDs a record holds, and by which partition count peers hash.
const sampleRecords = 64

// suffix plans a replay that costs the window and not the topic. Only an ID's
// last record matters, so it reads the end of each partition, and starts over
// from further back while an unread record could still belong in the cache.
type suffix struct {
	from, ends []int64
	// floor is, by partition, the offset before which nothing can matter.
	floor []int64
	// leasesFrom is, by partition, the offset before which every lease is over.
	leasesFrom []int64
	capacity   int

	// What the current pass has seen.
	next       []int64
	firstStamp []stamp
	cleared    []bool
	clearedAll stamp
}

func newSuffix(starts, ends, unexpired, leasesFrom []int64, capacity int) *suffix {
	n := len(ends)
	s := &suffix{from: make([]int64, n), floor: make([]int64, n), ends: ends, leasesFrom: leasesFrom, capacity: capacity}
	for p, end := range ends {
		s.from[p] = max(starts[p], min(end-sampleRecords, leasesFrom[p]))
		s.floor[p] = max(starts[p], unexpired[p])
	}
	s.beginPass()
	return s
}

func (s *suffix) beginPass() {
	s.next = append(s.next[:0], s.from...)
	s.cleared, s.clearedAll = make([]bool, len(s.from)), never
	s.firstStamp = make([]stamp, len(s.from))
	for p := range s.firstStamp {
		s.firstStamp[p] = math.MaxInt64
	}
}

// note takes each record of a pass before it is applied. It empties lease records
// that are long over, so that they make nobody wait.
func (s *suffix) note(r *broadcast.Record) {
	p := r.Partition
	s.next[p] = r.Offset + 1
	switch r.Action {
	case broadcast.Gap:
		return
	case broadcast.Clear:
		s.cleared[p] = true
	case broadcast.ClearAll:
		s.cleared[p], s.clearedAll = true, max(s.clearedAll, stamp(r.Time.UnixMilli()))
	case broadcast.Claim, broadcast.Renew, broadcast.Release:
		if r.Offset < s.leasesFrom[p] {
			r.IDs = nil
		}
	}
	if s.firstStamp[p] == math.MaxInt64 {
		s.firstStamp[p] = stamp(r.Time.UnixMilli())
	}
}

func (s *suffix) progress() (progress Progress) {
	for p, from := range s.from {
		progress.Read += max(0, min(s.next[p], s.ends[p])-from)
		progress.Total += max(0, s.ends[p]-from)
	}
	return progress
}

// widen moves the start back where the pass fell short, given the IDs that it
// left in the cache and the newest that it evicted. It reports whether another
// pass is needed.
func (s *suffix) widen(cached int, newestEvicted stamp) (again bool) {
	// A quarter to spare makes a third pass rare.
	growth := max(2, 1.25*float64(s.capacity+1)/float64(max(1, cached)))
	for p, from := range s.from {
		// Whatever is unread is older than this partition's first record. If
		// something newer than that was evicted or cleared, so was all of it.
		first := s.firstStamp[p]
		if from <= s.floor[p] || s.cleared[p] || first <= newestEvicted || first < s.clearedAll {
			continue
		}
		read := float64(s.ends[p] - from)
		// The cap keeps a sample with few IDs from sending us through the whole topic.
		wanted := min(read*growth, max(4*read, 2*float64(s.capacity)))
		s.from[p], again = max(s.floor[p], s.ends[p]-int64(wanted)), true
	}
	if again {
		s.beginPass()
	}
	return again
}
