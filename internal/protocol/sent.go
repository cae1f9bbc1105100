package protocol

import (
	"cmp"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/record"
)

// lateArrival is how long a closed producer's record is looked out for, once a
// later one was read. Until then it may sit in a socket or in a broker's queue.
const lateArrival = time.Minute

// sentRecord is a record that was sent and is not yet applied.
type sentRecord struct {
	seq                 uint64
	writes              []*write
	ids                 []string
	sentAt, overtakenAt time.Duration
	// offset is the ack's, or -1.
	offset int64
	// producer is how many had been replaced before the one that sent it.
	producer  int64
	endsFlush bool
	acked     bool
	// failed is set once its callers were failed. The record may arrive all the
	// same, and then its wins must be kept and its claims released.
	failed bool
	// dropped is set once the client has stopped trying.
	dropped bool
}

func findSent(sent []sentRecord, seq uint64) (int, bool) {
	if len(sent) == 0 || seq <= sent[0].seq {
		return 0, len(sent) > 0 && seq == sent[0].seq
	}
	return slices.BinarySearchFunc(sent, seq, func(s sentRecord, seq uint64) int { return cmp.Compare(s.seq, seq) })
}

func (s *sentRecord) matches(r *record.Record) bool {
	first := s.writes[0]
	return first.action == r.Action && (first.watch == nil || len(s.writes) == len(r.IDs))
}

func shift(sent *[]sentRecord) sentRecord {
	s := (*sent)[0]
	(*sent)[0] = sentRecord{}
	*sent = (*sent)[1:]
	return s
}

// takeSent returns what waits for a record, if it is one of this replica's.
func (c *Replica) takeSent(p *partition, r *record.Record) (s sentRecord) {
	if r.Token.Writer != c.cfg.Writer {
		return s
	}
	if i, found := findSent(p.late, r.Token.Seq); found && p.late[i].matches(r) {
		s = p.late[i]
		p.late = slices.Delete(p.late, i, i+1)
		c.doubtful -= len(s.writes)
		return s
	}
	i, found := findSent(p.sent, r.Token.Seq)
	if !found || !p.sent[i].matches(r) {
		return s
	}
	for producer := p.sent[i].producer; i > 0; i-- {
		c.overtake(p, p.sent[0].producer == producer)
	}
	return c.takeOldest(p)
}

func (c *Replica) takeOldest(p *partition) sentRecord {
	s := shift(&p.sent)
	if s.failed {
		c.doubtful -= len(s.writes)
	} else {
		c.endPending(p, &s)
	}
	return s
}

// overtake gives up the oldest sent record, as a later one was read. A producer keeps
// its records in order, so it can only still arrive if that one was another producer's.
func (c *Replica) overtake(p *partition, sameProducer bool) {
	c.failRecord(p, &p.sent[0], ErrNotStored)
	s := shift(&p.sent)
	if sameProducer {
		c.forget(s)
		return
	}
	for _, o := range s.writes {
		o.unhide()
	}
	s.overtakenAt = p.readAt
	p.late = append(p.late, s)
}

// endPending stops counting a record as under way, which makes room for more.
func (c *Replica) endPending(p *partition, s *sentRecord) {
	c.pending -= len(s.writes)
	if s.endsFlush {
		p.flushes--
		c.due = c.due || len(p.queue) > 0
	}
}

// failRecord fails a record's callers, and keeps it in case it arrives.
func (c *Replica) failRecord(p *partition, s *sentRecord, reason error) {
	if s.failed {
		return
	}
	s.failed = true
	c.endPending(p, s)
	c.doubtful += len(s.writes)
	for _, o := range s.writes {
		o.state = inDoubt
		c.fail(o, reason)
		c.endCandidacy(o)
	}
}

// forget stops looking out for a record that has failed.
func (c *Replica) forget(s sentRecord) {
	c.doubtful -= len(s.writes)
	for _, o := range s.writes {
		c.retire(o)
	}
}

// trimDoubtful bounds the failed records while no write gets through.
func (c *Replica) trimDoubtful(p *partition) {
	for c.doubtful > MaxPending && len(p.late) > 0 {
		c.forget(shift(&p.late))
	}
	for c.doubtful > MaxPending && len(p.sent) > 0 && p.sent[0].failed {
		c.forget(shift(&p.sent))
	}
}

func (c *Replica) sweepLate() {
	for i := range c.partitions {
		for p := &c.partitions[i]; len(p.late) > 0 && p.late[0].overtakenAt+lateArrival < c.currentAsOf; {
			c.forget(shift(&p.late))
		}
	}
}

// WriteFailed takes the news that the client turned a record down.
func (c *Replica) WriteFailed(partition int32, seq uint64, reason error) {
	p := &c.partitions[partition]
	if i, found := findSent(p.sent, seq); found {
		p.sent[i].dropped = true
		c.failRecord(p, &p.sent[i], reason)
		c.trimDoubtful(p)
	}
}

// Overdue reports whether the client is still trying a record that was sent before a time.
func (c *Replica) Overdue(before time.Duration) bool {
	return slices.ContainsFunc(c.partitions, func(p partition) bool {
		return slices.ContainsFunc(p.sent, func(s sentRecord) bool { return !s.acked && !s.dropped && s.sentAt < before })
	})
}

// ReplaceProducer fails the records that have no offset from the producer. None
// of them is sent again, so none is stored twice. What is queued waits for the next.
func (c *Replica) ReplaceProducer(reason error) {
	c.counts.ProducersReplaced++
	for i := range c.partitions {
		p := &c.partitions[i]
		for n := range p.sent {
			if s := &p.sent[n]; s.offset < 0 {
				s.dropped = true
				c.failRecord(p, s, reason)
			}
		}
		c.trimDoubtful(p)
	}
}

func (c *Replica) failSent(p *partition, reason error) {
	for i := range p.sent {
		c.failRecord(p, &p.sent[i], reason)
	}
	c.trimDoubtful(p)
}

// failPending fails every write, sent or not.
func (c *Replica) failPending(reason error) {
	for i := range c.partitions {
		p := &c.partitions[i]
		c.failSent(p, reason)
		for _, o := range p.queue {
			c.pending--
			c.fail(o, reason)
			c.retire(o)
		}
		p.queue = nil
	}
}
