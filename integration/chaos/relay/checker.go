package relay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Flaw is a way in which a target can be wrong.
type Flaw string

const (
	Lost      Flaw = "lost"       // an ID of the source is not in the target
	Repeated  Flaw = "repeated"   // an ID is there again
	Aborted   Flaw = "aborted"    // a record of an aborted transaction was copied
	Foreign   Flaw = "foreign"    // a record is not from the source
	Altered   Flaw = "altered"    // its key, value, headers or timestamp changed
	Reordered Flaw = "reordered"  // by partition: it changed partition, or came out behind a later record
	NotFirst  Flaw = "not first"  // by partition: a later copy of the event got through instead of the first
	BadSource Flaw = "bad source" // the run's own fault: the source is not what the stream wrote
)

// examplesPerFlaw bounds the report.
const examplesPerFlaw = 5

// A Checker is given the source's committed records and then the target's, each partition in order.
type Checker struct {
	mode      Mode
	originals []original        // by serial number
	events    []event           // by ID
	passed    [Partitions]int64 // the source offset after the last one that came out
	seed      maphash.Seed
	scratch   []byte
	verdict   Verdict
}

type original struct {
	digest    uint64
	offset    int64
	partition int32
	committed bool
	first     bool // of its ID, in its partition's order
}

type event struct{ sent, copied bool }

// A Verdict counts what a Checker saw.
type Verdict struct {
	Records, IDs int // in the source
	Copies       int // in the target
	Flaws        map[Flaw]int
	examples     []string
}

// NewChecker checks a stream whose serial numbers are below a limit.
func NewChecker(mode Mode, serials uint32) *Checker {
	return &Checker{
		mode: mode, originals: make([]original, serials), events: make([]event, serials),
		seed: maphash.MakeSeed(), verdict: Verdict{Flaws: map[Flaw]int{}},
	}
}

// Source takes the next record of the source.
func (c *Checker) Source(r *kgo.Record) {
	l, ok := c.label(r)
	if !ok || l.doomed || c.originals[l.serial].committed {
		c.flaw(BadSource, "source %d@%d holds %+v", r.Partition, r.Offset, l)
		return
	}
	e := &c.events[l.id]
	c.originals[l.serial] = original{digest: c.digest(r), offset: r.Offset, partition: r.Partition, committed: true, first: !e.sent}
	c.verdict.Records++
	if !e.sent {
		e.sent = true
		c.verdict.IDs++
	}
}

// Target takes the next record of the target.
func (c *Checker) Target(r *kgo.Record) {
	c.verdict.Copies++
	if flaw := c.judge(r); flaw != "" {
		l, _ := labelOf(r)
		c.flaw(flaw, "target %d@%d, event-%d, record %d of the stream", r.Partition, r.Offset, l.id, l.serial)
	}
}

func (c *Checker) judge(r *kgo.Record) Flaw {
	l, ok := c.label(r)
	switch {
	case ok && l.doomed:
		return Aborted
	case !ok || !c.originals[l.serial].committed:
		return Foreign
	case c.events[l.id].copied:
		return Repeated
	}
	c.events[l.id].copied = true

	from := c.originals[l.serial]
	switch {
	case from.digest != c.digest(r):
		return Altered
	case c.mode == ByID:
		return ""
	case r.Partition != from.partition || from.offset < c.passed[from.partition]:
		return Reordered
	case !from.first:
		return NotFirst
	}
	c.passed[from.partition] = from.offset + 1
	return ""
}

// Verdict is called once, after the last record.
func (c *Checker) Verdict() Verdict {
	for id, e := range c.events {
		if e.sent && !e.copied {
			c.flaw(Lost, "event-%d", id)
		}
	}
	return c.verdict
}

func (c *Checker) label(r *kgo.Record) (label, bool) {
	l, ok := labelOf(r)
	return l, ok && int(max(l.serial, l.id)) < len(c.originals)
}

// digest covers all that a copy must keep.
func (c *Checker) digest(r *kgo.Record) uint64 {
	b := binary.AppendVarint(c.scratch[:0], r.Timestamp.UnixMilli())
	b = appendField(appendField(b, r.Key), r.Value)
	for _, h := range r.Headers {
		b = appendField(appendField(b, h.Key), h.Value)
	}
	c.scratch = b
	return maphash.Bytes(c.seed, b)
}

func appendField[T string | []byte](to []byte, field T) []byte {
	return append(binary.AppendUvarint(to, uint64(len(field))), field...)
}

func (c *Checker) flaw(flaw Flaw, format string, args ...any) {
	if c.verdict.Flaws[flaw]++; c.verdict.Flaws[flaw] <= examplesPerFlaw {
		c.verdict.examples = append(c.verdict.examples, string(flaw)+": "+fmt.Sprintf(format, args...))
	}
}

// Err describes the flaws, if there are any.
func (v Verdict) Err() error {
	if len(v.Flaws) == 0 {
		return nil
	}
	var counts []string
	for _, flaw := range slices.Sorted(maps.Keys(v.Flaws)) {
		counts = append(counts, fmt.Sprint(v.Flaws[flaw], " ", flaw))
	}
	return errors.New(strings.Join(counts, ", ") + "; for example:\n" + strings.Join(v.examples, "\n"))
}
