package protocol

import (
	"cmp"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/record"
)

// land returns the ops that wait for a record, if it is one of this replica's.
func (c *Replica) land(r *record.Record) []*op {
	if r.Token.Writer != c.writer {
		return nil
	}
	l := &c.lanes[r.Partition]
	i, found := l.find(r.Token.Seq)
	if !found || !l.sent[i].matches(r) {
		return nil
	}
	// A partition keeps one writer's order, so earlier flights will never arrive.
	for range i {
		c.lose(l, &l.sent[0], ErrNotStored)
		c.dropOldest(l)
	}
	f := l.pop()
	if f.lost {
		c.strays -= len(f.ops)
	} else {
		c.ground(l, &f)
	}
	return f.ops
}

func (f *sentRecord) matches(r *record.Record) bool {
	first := f.ops[0]
	return first.action == r.Action && (first.watch == nil || len(f.ops) == len(r.IDs))
}

func (l *lane) find(seq uint64) (int, bool) {
	if len(l.sent) > 0 && l.sent[0].seq == seq {
		return 0, true
	}
	return slices.BinarySearchFunc(l.sent, seq, func(f sentRecord, seq uint64) int { return cmp.Compare(f.seq, seq) })
}

func (l *lane) pop() sentRecord {
	f := l.sent[0]
	l.sent[0] = sentRecord{}
	l.sent = l.sent[1:]
	return f
}

// ground stops counting a flight as under way, which makes room for more.
func (c *Replica) ground(l *lane, f *sentRecord) {
	c.Pending -= len(f.ops)
	if f.endsWave {
		l.waves--
		c.Due = c.Due || len(l.queue) > 0
	}
}

// lose fails a flight's callers, and keeps it in case its record arrives.
func (c *Replica) lose(l *lane, f *sentRecord, reason error) {
	if f.lost {
		return
	}
	f.lost = true
	c.ground(l, f)
	c.strays += len(f.ops)
	for _, o := range f.ops {
		c.fail(o.call, reason)
		c.endCandidacy(o)
	}
}

// dropOldest forgets a lane's oldest flight, which must be lost.
func (c *Replica) dropOldest(l *lane) {
	f := l.pop()
	c.strays -= len(f.ops)
	for _, o := range f.ops {
		c.retire(o)
	}
}

// trimStrays bounds the lost flights while no write gets through.
func (c *Replica) trimStrays(l *lane) {
	for c.strays > MaxPending && len(l.sent) > 0 && l.sent[0].lost {
		c.dropOldest(l)
	}
}

// writeFailed takes the news that a record may not have been stored.
func (c *Replica) WriteFailed(partition int32, seq uint64, reason error) {
	if partition < 0 || int(partition) >= len(c.lanes) {
		return
	}
	l := &c.lanes[partition]
	if i, found := l.find(seq); found {
		l.sent[i].dropped = true
		c.lose(l, &l.sent[i], reason)
		c.trimStrays(l)
	}
}

func (c *Replica) failSent(partition int32, reason error) {
	l := &c.lanes[partition]
	for i := range l.sent {
		c.lose(l, &l.sent[i], reason)
	}
	c.trimStrays(l)
}

// stillSending reports whether the client may yet be trying a record that was sent before a time.
func (c *Replica) StillSending(before time.Duration) bool {
	return slices.ContainsFunc(c.lanes, func(l lane) bool {
		return slices.ContainsFunc(l.sent, func(f sentRecord) bool { return !f.dropped && f.sentAt < before })
	})
}

// failPending fails every write, sent or not.
func (c *Replica) failPending(reason error) {
	for p := range c.lanes {
		c.failSent(int32(p), reason)
		l := &c.lanes[p]
		for _, o := range l.queue {
			c.Pending--
			c.fail(o.call, reason)
			c.retire(o)
		}
		l.queue = nil
	}
}
