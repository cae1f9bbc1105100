package protocol

import (
	"cmp"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/record"
)

const (
	// maxPending is how many writes may be under way before new calls wait.
	MaxPending = 1 << 16
	// maxRound is how many writes of one call are under way at a time.
	MaxRound = 1 << 13
	// maxWaves is how many flushes of a partition may be unread. What comes in
	// the meantime gathers and leaves together, so that callers share round trips
	// with no timer to slow a lone one.
	maxWaves = 2
)

// outbox holds this replica's writes from submission until they are read back.
type outbox struct {
	lanes []lane
	seq   uint64
	// pending counts the ops that are queued or in live flights, and strays those
	// in lost flights.
	Pending, strays int
	// unused owns the releases that no caller waits for.
	unused *Call
	// due says that flush may have something to send.
	Due bool
}

// lane is one partition's share of the outbox.
type lane struct {
	queue []*op
	sent  []sentRecord // in the order sent, which is that of seq
	waves int
}

// flight is a record that was sent and not yet read back.
type sentRecord struct {
	seq      uint64
	ops      []*op
	sentAt   time.Duration
	endsWave bool
	// lost is set once its callers were failed. The record may arrive all the
	// same, and then its wins must be kept and its claims released.
	lost bool
	// dropped is set once the client has stopped trying.
	dropped bool
}

func (c *Replica) Grow(partitions int32) {
	for len(c.lanes) < int(partitions) {
		c.lanes = append(c.lanes, lane{})
	}
}

func (c *Replica) HasRoom() bool {
	return c.Pending < MaxPending
}

func (c *Replica) submit(o *op) {
	c.submitTo(record.HomePartition(o.id, c.hashPartitions), o)
}

func (c *Replica) submitTo(partition int32, o *op) {
	l := &c.lanes[partition]
	l.queue = append(l.queue, o)
	o.busy = true
	o.call.open++
	c.Pending++
	c.Due = c.Due || l.waves < maxWaves
}

// flush appends the records to publish now, in order. No record's IDs add up to
// more than maxPayload, unless it has only one.
func (c *Replica) Flush(records []record.Record, maxPayload int, now time.Duration) []record.Record {
	c.Due = false
	for p := range c.lanes {
		l := &c.lanes[p]
		if len(l.queue) == 0 || l.waves >= maxWaves {
			continue
		}
		wave := c.takeWave(l)
		ids := make([]string, len(wave))
		for i, o := range wave {
			ids[i] = o.id
		}
		for len(wave) > 0 {
			n := c.shareOfOneRecord(wave, maxPayload)
			records = append(records, c.recordFor(int32(p), wave[:n], ids[:n]))
			l.sent = append(l.sent, sentRecord{seq: c.seq, ops: wave[:n], sentAt: now, endsWave: n == len(wave)})
			if wave, ids = wave[n:], ids[n:]; len(wave) == 0 {
				l.waves++
			}
		}
	}
	return records
}

// takeWave empties a queue, and puts together the ops that can share a record.
// All their calls are concurrent, so any order is right.
func (c *Replica) takeWave(l *lane) []*op {
	wave := slices.DeleteFunc(l.queue, func(o *op) bool {
		unwanted := o.call.left && !o.call.settling
		if unwanted {
			c.Pending--
			c.retire(o)
		}
		return unwanted
	})
	l.queue = make([]*op, 0, len(wave))
	order := func(a, b *op) int {
		return cmp.Or(cmp.Compare(urgency(a.action), urgency(b.action)), cmp.Compare(a.claim, b.claim))
	}
	if !slices.IsSortedFunc(wave, order) {
		slices.SortStableFunc(wave, order)
	}
	return wave
}

// urgency puts a renewal before the release that it would undo, and whatever ends
// a lease before the claims that would lose to it.
func urgency(action record.Action) int {
	switch action {
	case record.Renew:
		return -2
	case record.Release:
		return -1
	default:
		return int(action)
	}
}

func (c *Replica) shareOfOneRecord(wave []*op, maxPayload int) int {
	first := wave[0]
	if first.action == record.Remove || first.call.owner != nil || first.action == record.Add && !c.packed {
		return 1
	}
	size := 0
	for n, o := range wave {
		if o.id != "" {
			size += record.EncodedSize(o.id)
		}
		if n > 0 && (o.action != first.action || o.claim != first.claim || o.call.owner != nil || size > maxPayload) {
			return n
		}
	}
	return len(wave)
}

func (c *Replica) recordFor(partition int32, ops []*op, ids []string) record.Record {
	c.seq++
	r := record.Record{
		Action: ops[0].action, Claim: ops[0].claim, Partition: partition, Owner: ops[0].call.owner,
		Token: record.Token{Writer: c.writer, Seq: c.seq}, HashPartitions: c.hashPartitions,
	}
	if ops[0].watch != nil {
		r.IDs = ids
	}
	if r.Action == record.Claim || r.Action == record.Renew {
		r.Term = c.term
	}
	for _, o := range ops {
		o.call.Sent = true
		if r.Action == record.Claim {
			o.claim = c.seq
		}
	}
	return r
}
