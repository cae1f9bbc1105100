package identify

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/eventid"
)

const (
	// nearHistory is how many offsets are read back first, and farHistory how many if one transaction fills those.
	nearHistory = 1 << 10
	farHistory  = 32 << 10

	mostEmptyGaps     = 3
	mostSharedIDsTold = 10
)

// Verdict says what becomes of a record.
type Verdict struct {
	// ID is empty if the record has none. It then passes, unless it is refused.
	ID string
	// Refusal, if set, makes the record bad input: it is set aside, or else stops its reader.
	Refusal error
}

// Partition identifies one partition's records, in order. It has no lock.
type Partition struct {
	topic   *Topic
	number  int32
	log     Log
	logger  zerolog.Logger
	keyOnly bool

	next      int64 // the offset after the last record
	recalled  bool  // what came before the first record has been read
	emptyGaps int   // gaps in the offsets that were read to no avail
	sequence  *eventid.Sequence
	payloads  payloads
	decoded   []byte // the last record's payload, if that is compared in place of the value's bytes
}

// Partition returns a partition of which nothing is known yet. The logger should name it.
func (t *Topic) Partition(number int32, log Log, logger zerolog.Logger) *Partition {
	p := &Partition{topic: t, number: number, log: log, logger: logger, keyOnly: KeyOnly(t.opts.Rule)}
	p.restart()
	return p
}

func (p *Partition) restart() {
	p.sequence, p.recalled = eventid.NewSequence(p.topic.opts.Rule), false
}

// Identify decides on the next record. An error that wraps [ErrNoID] is final: the reader must stop before
// this record. After any other, which is the log's or ends a wait for the schema registry, ask again.
func (p *Partition) Identify(ctx context.Context, offset int64, record eventid.Record) (Verdict, error) {
	if offset < p.next {
		p.restart()
	}
	gap := offset > p.next
	id, missing := p.sequence.IDContext(ctx, record)
	if errors.Is(missing, eventid.ErrInterrupted) {
		return Verdict{}, missing
	}
	p.next = offset + 1
	// The caller leaves out what the partition's last owner finished. But most gaps are compaction's, and hold nothing.
	skipped := gap && missing != nil && p.emptyGaps < mostEmptyGaps
	if !p.sequence.Settled() && (!p.recalled || skipped) || p.comparesKeys() && !p.recalled {
		err := p.recall(ctx, offset, func() { id, missing = p.sequence.IDContext(ctx, record) })
		if err != nil {
			return Verdict{}, err
		}
		if errors.Is(missing, eventid.ErrInterrupted) {
			return Verdict{}, missing
		}
		if skipped && missing != nil {
			p.emptyGaps++
		}
	}
	if err := p.topic.checkName(ctx, p.log, record, missing); err != nil {
		return Verdict{}, err
	}
	return p.Judge(ctx, offset, record, id, missing)
}

// payloadOf returns what an ID's records are compared by, so that a copy under a new schema is not taken for an update.
func (p *Partition) payloadOf(ctx context.Context, record eventid.Record) ([]byte, error) {
	rule := &p.topic.opts.Rule
	if rule.Registry == nil {
		return record.Value, nil
	}
	return rule.Payload(ctx, record)
}

// remember takes in a record from before the reader's start. It fails only if ctx ends.
func (p *Partition) remember(ctx context.Context, record eventid.Record) (id string, err error) {
	id, missing := p.sequence.IDContext(ctx, record)
	if errors.Is(missing, eventid.ErrInterrupted) {
		return "", missing
	}
	if id == "" || !p.comparesKeys() {
		return id, nil
	}
	payload, err := p.payloadOf(ctx, record)
	if errors.Is(err, eventid.ErrSchema) {
		return id, nil
	}
	if err == nil {
		p.payloads.contradicts(id, payload)
	}
	return id, err
}

// comparesKeys reports whether it falls to the partition to notice a key's updates.
func (p *Partition) comparesKeys() bool { return p.keyOnly && !p.topic.opts.Compared }

// recall starts a new sequence before the offset, and has the record there identified again.
func (p *Partition) recall(ctx context.Context, offset int64, again func()) error {
	if err := p.topic.lock(ctx); err != nil {
		return err
	}
	defer p.topic.unlock()
	back := int64(nearHistory)
	if p.comparesKeys() {
		back = payloadSlots
	}
	for offset > 0 {
		p.restart()
		changes := false
		var interrupted error
		err := p.log.Between(ctx, p.number, max(offset-back, 0), offset, func(record eventid.Record) bool {
			var id string
			id, interrupted = p.remember(ctx, record)
			changes = changes || id != "" && !p.sequence.Settled()
			return interrupted == nil
		})
		if err = cmp.Or(interrupted, err); err != nil {
			return fmt.Errorf("read the records before offset %d, on which its ID depends: %w", offset, err)
		}
		again()
		if p.sequence.Settled() || !changes || back >= min(offset, farHistory) {
			break
		}
		back = farHistory
	}
	p.recalled = true
	return nil
}

// isUnreadable reports whether a record may well have an ID that the rule cannot get at. Were it to pass,
// a producer's move to Avro or to another registry would end all deduplication.
func isUnreadable(missing error) bool {
	return errors.Is(missing, eventid.ErrSchema) || errors.Is(missing, eventid.ErrNeedsRegistry)
}

// Judge decides on a record whose ID the caller has found, or that has none for the reason given.
// It fails only if ctx ends while the schema registry is away.
func (p *Partition) Judge(ctx context.Context, offset int64, record eventid.Record, id string, missing error) (Verdict, error) {
	opts := &p.topic.opts
	digested := (p.keyOnly || opts.Digested) && !opts.OwnPayload
	p.decoded = nil
	if missing != nil || opts.Rule.Registry == nil || !digested && !opts.Decoded {
		return p.verdict(offset, record, id, missing), nil
	}
	// Without its schema, a value's bytes would contradict a true copy that is decoded. Were it not compared
	// at all, an update would be dropped. So it is treated as a record whose ID cannot be read.
	payload, err := p.payloadOf(ctx, record)
	switch {
	case err == nil:
		p.decoded, record.Value = payload, payload
	case !errors.Is(err, eventid.ErrSchema):
		return Verdict{}, err
	case digested && !opts.Rule.Optional:
		return Verdict{Refusal: fmt.Errorf("the value cannot be compared with those of the ID's other records: %w; %s", err, letPass)}, nil
	case digested:
		id, missing = "", err
	}
	return p.verdict(offset, record, id, missing), nil
}

const letPass = "to let such records pass, set the rule's Optional (--id-optional)"

func (p *Partition) verdict(offset int64, record eventid.Record, id string, missing error) Verdict {
	opts := &p.topic.opts
	switch {
	case errors.Is(missing, eventid.ErrIndistinct):
		return Verdict{}
	case isUnreadable(missing) && !opts.Rule.Optional && !opts.Required:
		return Verdict{Refusal: fmt.Errorf("%w: %w; %s", ErrNoID, missing, letPass)}
	case missing != nil && opts.Required:
		return Verdict{Refusal: fmt.Errorf("%w: %w", ErrNoID, missing)}
	case missing != nil:
		if !opts.Quiet && !p.topic.warnedNoID.Swap(true) {
			p.logger.Warn().Err(missing).Int64("offset", offset).
				Msg("a record has no ID, so its copies will not be dropped; further such records are only counted")
		}
		return Verdict{}
	case p.keyOnly && record.Value == nil, p.comparesKeys() && p.payloads.contradicts(id, record.Value):
		return Verdict{ID: id, Refusal: ErrKeyReused}
	case p.keyOnly, opts.Compared, opts.Rule.FirstPerKey:
	case p.payloads.isShared(id, record.Value) && p.topic.sharedIDsTold.Add(1) <= mostSharedIDsTold:
		p.logger.Error().Int64("offset", offset).Str("id", fmt.Sprintf("%.256s", id)).
			Msg("records with different payloads share one ID, so all but the first count as duplicates; " +
				"have the producer give each event its own, or read the ID from elsewhere")
	}
	return Verdict{ID: id}
}
