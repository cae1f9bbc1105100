package delivery

import (
	"context"

	"github.com/seenlog/seenlog/internal/kafka"
)

// Record is one delivery of a Kafka record to the target. Its exported fields do not change.
type Record struct {
	Message *kafka.Record
	ID      string
	Attempt int
	// Positional says that the ID is the record's place in the log.
	Positional          bool
	Duplicate, Conflict bool
	// Observed says that the consumer is in observe mode.
	Observed bool
	// Admission is the consumer's, for a target that keeps IDs itself. It is nil in a record that a test has made.
	Admission *Admission
	// Acks is told of each answer. It is nil where none counts.
	Acks Acks

	position int  // in its batch
	unacked  bool // the batch waits for an ack of this delivery; guarded by batch.mu
}

// Acks takes the answers to deliveries: nil for an ack, and else why the work failed.
type Acks interface {
	Ack(r *Record, err error)
}

// Answer acks the record, or with an error fails it.
func (r *Record) Answer(err error) {
	if r.Acks != nil {
		r.Acks.Ack(r, err)
	}
}

func (e *entry) record() Record {
	return Record{
		Message: &e.message, ID: e.id, Attempt: e.failures + 1,
		Duplicate: e.duplicate, Conflict: e.conflict, Positional: e.positional,
	}
}

// Handle hides a record's fields. The consumer's public Record is defined as one, so that handing it to the target
// takes no allocation, and each delivery has one address.
type Handle struct{ record Record }

// NewHandle returns a handle on a copy of r.
func NewHandle(r Record) *Handle { return &Handle{r} }

// Record returns what the handle hides.
func (h *Handle) Record() *Record { return &h.record }

// RecordKey is the context key under which the target finds its record's [*Handle].
type RecordKey struct{}

// targetContext holds the record itself, so that a batch needs one allocation for many calls.
type targetContext struct {
	context.Context
	handle Handle
}

func (c *targetContext) Value(key any) any {
	if key == (RecordKey{}) {
		return &c.handle
	}
	return c.Context.Value(key)
}
