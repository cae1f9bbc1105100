// Package compare decides whether a target is what a relay should have made of its sources.
// It has no client or clock, and holds a bounded number of rows beside those in its sorters.
//
// A copy does not say where it came from, so it is matched by content, in three sorted passes:
//
//   - pair.go, by digest, finds each copy's original.
//   - order.go, by position in the target, finds copies out of order, and how far the relay has got.
//   - ids.go, by ID, finds what is lost, repeated or changed.
//
// Whatever retention, compaction or a relay that is behind could explain is a doubt, and not a fault.
package compare

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/seenlog/seenlog/internal/record"
)

// Setup is all that is known beside the records. Times are in Unix milliseconds.
type Setup struct {
	Streams []Stream
	// Target has a Log for each partition.
	Target []Log
	// Now is a time by which every record had come.
	Now int64
	// TTL is in milliseconds, and 0 if IDs never expire.
	TTL int64
	// TTLs is zero unless the TTL has been changed.
	TTLs record.TTLHistory
	// Since is the time before which nothing is in doubt, or 0.
	Since int64
	// RemovalsFrom is the time before which a removal may have left no mark, or 0.
	RemovalsFrom int64
	// AtLeastOnce allows repeats.
	AtLeastOnce bool
	// LettersCut says that dead letters may have been deleted.
	LettersCut bool
	// Limit bounds the findings of each kind that are listed.
	Limit int
}

// Log says what a partition may have lost.
type Log struct {
	// Start is its first offset. Above 0, retention has cut it.
	Start int64
	// Holes says that records may be gone from anywhere, as by compaction.
	Holes bool
	// Blocked says that an open transaction hides its last records.
	Blocked bool
	// Lost is for a partition of the target. It is zero unless one of its sources was recreated or truncated.
	Lost record.LostLog
}

// Unknown stands for an offset that is not known.
const Unknown = -1

// Stream is a partition of a source.
type Stream struct {
	Log
	// Target is the partition for its copies, which the target may lack.
	Target int32
	// From is the offset of the first record that has to be copied.
	From int64
	// Done is the offset below which the relay had finished before the target was read, or Unknown.
	Done int64
	// Begun says that the relay has taken the stream up, so that it has to copy every record from Done on.
	Begun bool
	// StartTime is the time of its first record that is left.
	StartTime int64
}

// Digest stands for all that a copy keeps, and Key for an ID.
type (
	Digest struct{ High, Low uint64 }
	Key    = Digest
)

func (d Digest) compare(other Digest) int {
	if d.High != other.High {
		return cmp.Compare(d.High, other.High)
	}
	return cmp.Compare(d.Low, other.Low)
}

// KeyOf returns the key of an ID's fingerprint.
func KeyOf(id record.Fingerprint) Key {
	return Key{binary.BigEndian.Uint64(id[:]), binary.BigEndian.Uint64(id[8:])}
}

// Class says how often a record belongs in the target.
type Class uint8

// The classes.
const (
	Identified Class = iota // once for its ID, which is its Key
	Plain                   // once; its Key is its Digest
	Refused                 // never; its Key is that of its dead letter
)

// Record is a record of a source, or of the target.
type Record struct {
	Digest Digest
	Key    Key
	Class  Class
	// ID is only shown.
	ID string
	// Place is an index into the streams, or a partition of the target.
	Place  int32
	Offset int64
	// Time is its timestamp, and Watermark the latest in its partition so far.
	Time, Watermark int64
}

// Mark is what the relay's other topics say about a key.
type Mark uint8

// The marks.
const (
	Removed Mark = iota + 1 // the ID was removed, so one more copy may pass
	Seeded                  // the ID was imported, so no copy need pass
	Letter                  // the record is among the dead letters
	Won                     // the record at a position was judged to be its ID's first
	Dropped                 // it was judged to be a duplicate
)

// Row is what the passes sort: an original, a copy, both, or a mark.
type Row struct {
	Record
	Mark Mark
	Role Role
	// Partition is that of the target.
	Partition int32
	// Stream and Source are the position of a copy's original. Among twins, which are equal in every byte,
	// it is the first that it can be, and Last is the offset of the last.
	Stream       int32
	Source, Last int64
	// LastWatermark is that of the last twin.
	LastWatermark int64
	// Ambiguous says that the twins are in several streams.
	Ambiguous bool
	// Again says that an equal copy comes before it.
	Again bool
	// Overtaken says that the copies before this one leave only a later twin for it to be.
	Overtaken bool
	// NearCut says that the true original may be one that was deleted.
	NearCut bool
}

// Role says what is known of a row's record.
type Role uint8

const (
	uncopied Role = iota // an original without a copy
	paired               // a copy with its original
	surplus              // a copy whose originals all have another
	moved                // a copy whose original belongs in another partition
	orphan               // a copy without an original
)

// Sorter gives back the rows that it was given, in the order that it was made with.
type Sorter interface {
	Add(Row)
	// Peek returns the least row, or nil.
	Peek() *Row
	Pop() Row
	Close()
}

// Comparison is given the records and the marks in any order, and then gives a report.
type Comparison struct {
	setup   *Setup
	report  Report
	streams []streamState
	feeders map[int32][]int32 // the streams of each partition of the target

	originals, copies, byPosition, byKey Sorter
}

type streamState struct {
	// first is the copy of the earliest record that is known to have one.
	first struct{ source, target, time int64 }
	// copies counts those that checkOrder has passed.
	copies int64
	// reached is behind the last record that is known to have a copy.
	reached int64
	// cursor is the least offset of which the next copy may be, and last the copy that set it.
	cursor int64
	last   Row
	// raises has, for some of the watermark's rises, the new value.
	raises raises
}

// New returns an empty comparison. Each stream's Target must be set; the rest of setup may change until Report.
func New(setup *Setup, newSorter func(compare func(a, b *Row) int) Sorter) *Comparison {
	c := &Comparison{
		report: Report{Faults: map[Kind]int64{}, Doubts: map[Doubt]int64{}, listed: map[list][]Finding{}},
		setup:  setup, streams: make([]streamState, len(setup.Streams)), feeders: map[int32][]int32{},
		originals: newSorter(byDigest), copies: newSorter(byDigest), byPosition: newSorter(byPosition), byKey: newSorter(byKey),
	}
	for s, stream := range setup.Streams {
		c.feeders[stream.Target] = append(c.feeders[stream.Target], int32(s))
		c.streams[s].first.source, c.streams[s].first.target = math.MaxInt64, math.MaxInt64
	}
	return c
}

// Original takes a record of a source. Those of one stream come in order.
func (c *Comparison) Original(r Record) {
	c.report.Source++
	c.streams[r.Place].raises.add(r.Watermark)
	c.originals.Add(Row{Record: r, Partition: c.setup.Streams[r.Place].Target, Stream: r.Place, Source: r.Offset})
}

// Copy takes a record of the target.
func (c *Comparison) Copy(r Record) {
	c.report.Target++
	c.copies.Add(Row{Record: r, Partition: r.Place})
}

// Note takes a mark that has no position.
func (c *Comparison) Note(key Key, mark Mark) {
	c.byKey.Add(Row{Record: Record{Key: key}, Mark: mark})
}

// Judged takes the mark Won or Dropped. The stream may be Unknown.
func (c *Comparison) Judged(key Key, mark Mark, stream int32, offset int64) {
	c.byKey.Add(Row{Record: Record{Key: key}, Mark: mark, Stream: stream, Source: offset})
}

// Report is called once, after the last record.
func (c *Comparison) Report() Report {
	c.pair()
	c.originals.Close()
	c.copies.Close()
	c.checkOrder()
	c.byPosition.Close()
	c.checkKeys()
	c.byKey.Close()
	c.checkOutrun()
	c.report.finish(c.setup.Limit)
	return c.report
}

// checkOutrun reports the offsets that retention has deleted ahead of the relay. A From that is past a stream's start excuses
// them. One that is at its start may stand for any earlier offset.
func (c *Comparison) checkOutrun() {
	for s, stream := range c.setup.Streams {
		if stream.Begun && stream.Done < stream.Start && stream.From <= stream.Start {
			finding := Finding{Kind: Lost, Doubt: Outrun, Source: &Position{int32(s), stream.Done}, Deleted: stream.Start - stream.Done}
			c.add(finding, &Row{Record: Record{Time: stream.StartTime}})
		}
	}
}

func (c *Comparison) targetLog(partition int32) Log {
	if int(partition) < len(c.setup.Target) {
		return c.setup.Target[partition]
	}
	return Log{}
}
