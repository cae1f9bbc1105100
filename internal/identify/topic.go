package identify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/seenlog/seenlog/eventid"
)

var (
	// ErrNoID is wrapped by the errors for a record that must have an ID, and for a topic where none has.
	ErrNoID = errors.New("the record has no ID")
	// ErrKeyReused is wrapped by the error for an update or a tombstone, if the key alone is the ID.
	ErrKeyReused = errors.New("the key alone is the ID, so this update or tombstone would be dropped: add a part that " +
		"differs for each event, or set the rule's FirstPerKey (--first-per-key) to keep only each key's first record")
)

const (
	// Enough records without the named ID, and none with it, make it plain that the name is wrong.
	Enough = 100
	// surveyRecords and surveyBytes bound a look at the topic's latest records.
	surveyRecords = 100_000
	surveyBytes   = 256 << 20
)

// Log reads a topic's committed records, in order within each partition, until visit returns false.
type Log interface {
	// Latest reads the last offsets of every partition: so many in all, in equal shares.
	Latest(ctx context.Context, offsets int64, visit Visit) error
	// Between reads what a partition still has from one offset up to, but not including, another.
	Between(ctx context.Context, partition int32, from, to int64, visit Visit) error
}

// Visit is given a record that it must not keep.
type Visit func(eventid.Record) (more bool)

// Options say how a topic's records are identified.
type Options struct {
	Rule eventid.Rule
	// DefaultHeader applies to a rule that names no part.
	DefaultHeader HeaderCheck
	// Required refuses a record without an ID, and SetsAside says that the caller then goes on.
	Required, SetsAside bool
	// Compared says that the caller compares each duplicate's payload with the first one's.
	Compared bool
	// Digested says that the caller stores a digest of [Partition.Payload], as all do for the key alone.
	// That then leaves out the schema's version, and a value whose schema is not at hand is refused.
	Digested bool
	// OwnPayload says that the caller picks other bytes to compare, so that no value need be decoded.
	OwnPayload bool
	// Decoded leaves out the schema's version where it can, and refuses nothing for it.
	Decoded bool
	// Quiet spares the warning of a record without an ID, for a caller that drops nothing.
	Quiet bool
	// Observe says that the caller passes duplicates too, so a key's update need not be refused.
	Observe bool
}

// HeaderCheck says when a reader stops because no record has the header [eventid.Header].
type HeaderCheck uint8

const (
	// AsIfNamed is for a reader that has no other purpose than to drop duplicates.
	AsIfNamed HeaderCheck = iota
	// IfMisspelt stops only at a header with a similar name, since the reader may mean to go by positions.
	IfMisspelt
	// Unchecked never stops.
	Unchecked
)

// Topic is what a topic's partitions share. It is safe for concurrent use.
type Topic struct {
	opts Options

	hasIDs        atomic.Bool // some record has the named parts, so the name is right
	warnedNoID    atomic.Bool
	sharedIDsTold atomic.Int32

	// turn is held while the log is read. So no record passes during a survey, and one client reads at a time.
	// It is no mutex, since its holder may wait for a schema registry while another partition must stop.
	turn    chan struct{}
	lacking int   // records that passed without the named parts
	absent  error // once it is plain that no record has them
}

// NewTopic returns a topic of which nothing is known yet.
func NewTopic(opts Options) *Topic {
	if opts.Observe && KeyOnly(opts.Rule) {
		opts.Rule.FirstPerKey = true
	}
	switch {
	case len(opts.Rule.Parts) > 0:
		opts.DefaultHeader = AsIfNamed
	case opts.Required: // no record passes without it, and Optional is then no way out
		opts.DefaultHeader = Unchecked
	}
	t := &Topic{opts: opts, turn: make(chan struct{}, 1)}
	t.hasIDs.Store(opts.DefaultHeader == Unchecked || opts.Rule.Optional || opts.Required && !opts.SetsAside)
	return t
}

func (t *Topic) lock(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *Topic) unlock() { <-t.turn }

// KeyOnly reports whether a rule takes the key alone for the ID, without accepting that updates are dropped.
func KeyOnly(rule eventid.Rule) bool {
	return len(rule.Parts) == 1 && rule.Parts[0].String() == eventid.FromKey().String() && !rule.FirstPerKey
}

// BearsOutName reports whether the outcome of reading a record shows that the ID was named right.
func BearsOutName(record eventid.Record, err error) bool {
	return err == nil || errors.Is(err, eventid.ErrPlaceholder) || record.Value != nil && errors.Is(err, eventid.ErrIndistinct)
}

// checkName is told of each record, and returns an error that wraps ErrNoID once it is plain that none has the ID.
func (t *Topic) checkName(ctx context.Context, log Log, record eventid.Record, missing error) error {
	switch {
	case t.hasIDs.Load():
		return nil
	case BearsOutName(record, missing):
		t.hasIDs.Store(true)
		return nil
	case record.Value == nil: // a tombstone says nothing either way
		return nil
	case t.opts.DefaultHeader == IfMisspelt && similarName(missing) == "":
		return nil
	}
	if err := t.lock(ctx); err != nil {
		return err
	}
	defer t.unlock()
	if t.absent != nil || t.hasIDs.Load() {
		return t.absent
	}
	lacking := t.lacking + 1
	// A topic that was nearly empty at the first look may have filled since.
	if lacking == 1 || lacking == Enough/10 || lacking == Enough {
		surveyed, err := t.survey(ctx, log)
		if err != nil || t.hasIDs.Load() {
			return err
		}
		t.absent = judgeName(max(lacking, surveyed), record, missing)
	}
	t.lacking = lacking
	return t.absent
}

// survey counts the latest records that lack the ID, unless it finds one that has it.
func (t *Topic) survey(ctx context.Context, log Log) (lacking int, err error) {
	bytes := 0
	var interrupted error
	err = log.Latest(ctx, surveyRecords, func(record eventid.Record) bool {
		_, missing := t.opts.Rule.IDContext(ctx, record)
		switch {
		case errors.Is(missing, eventid.ErrInterrupted):
			interrupted = missing
			return false
		case BearsOutName(record, missing):
			t.hasIDs.Store(true)
		case record.Value != nil:
			lacking++
		}
		bytes += len(record.Key) + len(record.Value)
		return !t.hasIDs.Load() && bytes < surveyBytes
	})
	if err = cmp.Or(interrupted, err); err != nil {
		return 0, fmt.Errorf("look for the ID in the topic's latest records: %w", err)
	}
	return lacking, nil
}

// judgeName returns an error if so many records without the ID, and none with it, show that its name is wrong.
// One does, if it has a name that is all but the same, or if it needs a schema registry.
func judgeName(lacking int, example eventid.Record, missing error) error {
	if errors.Is(missing, eventid.ErrNeedsRegistry) {
		return fmt.Errorf("%w, nor has any of the topic's latest, so nothing would be deduplicated: %w", ErrNoID, missing)
	}
	var hint string
	if _, ok := errors.AsType[*eventid.MissingError](missing); !ok {
		hint = fmt.Sprintf("; its headers are %.64q", HeaderNames(example))
	} else if similar := similarName(missing); similar != "" {
		hint, lacking = fmt.Sprintf("; perhaps %.64q was meant", similar), Enough
	}
	if lacking < Enough {
		return nil
	}
	return fmt.Errorf("%w, nor has any of the topic's latest, so nothing would be deduplicated: %w%s; "+
		"say where the ID is with the rule's Parts (--id-header, --id-field, --id-key, --id-content or --id-preset), "+
		"or set its Optional (--id-optional) if so few have one", ErrNoID, missing, hint)
}

// similarName returns the name that a record has in place of the one that it lacks, or "".
func similarName(missing error) string {
	if part, ok := errors.AsType[*eventid.MissingError](missing); ok {
		return part.Similar()
	}
	return ""
}
