package repository

import (
	"cmp"
	"slices"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

const (
	// maxPending is how many writes may be under way before new calls wait.
	maxPending = 1 << 16
	// maxRound is how many writes of one call are under way at a time.
	maxRound = 1 << 13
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
	pending, strays int
	// unused owns the releases that no caller waits for.
	unused *call
	// due says that flush may have something to send.
	due bool
}

// lane is one partition's share of the outbox.
type lane struct {
	queue   []*op
	flights []flight // in the order sent, which is that of seq
	waves   int
}

// flight is a record that was sent and not yet read back.
type flight struct {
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

func (c *core) grow(partitions int32) {
	for len(c.lanes) < int(partitions) {
		c.lanes = append(c.lanes, lane{})
	}
}

func (c *core) hasRoom() bool {
	return c.pending < maxPending
}

func (c *core) submit(o *op) {
	c.submitTo(broadcast.HomePartition(o.id, c.hashPartitions), o)
}

func (c *core) submitTo(partition int32, o *op) {
	l := &c.lanes[partition]
	l.queue = append(l.queue, o)
	o.busy = true
	o.call.open++
	c.pending++
	c.due = c.due || l.waves < maxWaves
}

// flush appends the records to publish now, in order. No record's IDs add up to
// more than maxPayload, unless it has only one.
func (c *core) flush(records []broadcast.Record, maxPayload int, now time.Duration) []broadcast.Record {
	c.due = false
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
			l.flights = append(l.flights, flight{seq: c.seq, ops: wave[:n], sentAt: now, endsWave: n == len(wave)})
			if wave, ids = wave[n:], ids[n:]; len(wave) == 0 {
				l.waves++
			}
		}
	}
	return records
}

// takeWave empties a queue, and puts together the ops that can share a record.
// All their calls are concurrent, so any order is right.
func (c *core) takeWave(l *lane) []*op {
	wave := slices.DeleteFunc(l.queue, func(o *op) bool {
		unwanted := o.call.left && !o.call.settling
		if unwanted {
			c.pending--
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
func urgency(action broadcast.Action) int {
	switch action {
	case broadcast.Renew:
		return -2
	case broadcast.Release:
		return -1
	default:
		return int(action)
	}
}

func (c *core) shareOfOneRecord(wave []*op, maxPayload int) int {
	first := wave[0]
	if first.action == broadcast.Remove || first.call.owner != nil || first.action == broadcast.Add && !c.packed {
		return 1
	}
	size := 0
	for n, o := range wave {
		if o.id != "" {
			size += broadcast.EncodedSize(o.id)
		}
		if n > 0 && (o.action != first.action || o.claim != first.claim || o.call.owner != nil || size > maxPayload) {
			return n
		}
	}
	return len(wave)
}

func (c *core) recordFor(partition int32, ops []*op, ids []string) broadcast.Record {
	c.seq++
	r := broadcast.Record{
		Action: ops[0].action, Claim: ops[0].claim, Partition: partition, Owner: ops[0].call.owner,
		Token: broadcast.Token{Writer: c.writer, Seq: c.seq}, HashPartitions: c.hashPartitions,
	}
	if ops[0].watch != nil {
		r.IDs = ids
	}
	if r.Action == broadcast.Claim || r.Action == broadcast.Renew {
		r.Term = c.term
	}
	for _, o := range ops {
		o.call.sent = true
		if r.Action == broadcast.Claim {
			o.claim = c.seq
		}
	}
	return r
}
