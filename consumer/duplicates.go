//go:build cgo

package consumer

import (
	"context"
	"fmt"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/attach"
	"github.com/seenlog/seenlog/internal/deadletter"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/repository"
)

// attach has each ID stored with where its record was read, and with its digest if it has one.
func (b *batch) attach(ctx context.Context, ids []string) (context.Context, *attach.Batch) {
	s := b.consumer.settings
	if !s.deduplicates {
		return ctx, nil
	}
	attached := &attach.Batch{IDs: ids, Attachments: make([]record.Attachment, len(ids))}
	origin := record.Origin{Group: deadletter.Shorten(s.group), Topic: b.subscription.Topic, Partition: b.number}
	for i, e := range b.entries {
		origin.Offset = e.offset
		attached.Attachments[i] = record.Attachment{Digest: e.digest, Origin: origin}
	}
	return attach.With(ctx, attached), attached
}

func (s *settings) digestOf(m *kafka.Message) (digest record.Digest) {
	switch {
	case !s.checksConflicts:
		return digest
	case s.payloadFunc == nil:
		return record.DigestOf(m.Value)
	}
	defer func() {
		if cause := recover(); cause != nil {
			s.logger.Error().Str("panic", fmt.Sprint(cause)).Stringer("record", m).
				Msg("the payload function panicked, so this record is not compared with its copies")
		}
	}()
	return record.DigestOf(s.payloadFunc(cloneMessage(m)))
}

func (b *batch) noteConflicts(attached *attach.Batch, outcomes []repository.Outcome) {
	if !b.consumer.settings.checksConflicts {
		return
	}
	if attached.Conflicts == nil && slices.Contains(outcomes, repository.Duplicate) {
		b.consumer.uncompared.Do(func() {
			b.log.Warn().Msg("payloads are not compared: a wrapper around the repository must pass on DoBatch's context and IDs")
		})
	}
	for i, conflicts := range attached.Conflicts {
		if e := b.entries[i]; conflicts && outcomes[i] == repository.Duplicate && !e.handled.Load() {
			b.noteConflict(e)
		}
	}
}

// noteConflict reports a duplicate with another payload, and marks it for the dead-letter topic, if any.
func (p *partition) noteConflict(e *entry) {
	e.conflict = true
	p.consumer.counts.conflicts.Add(1)
	p.log.Warn().Int64("offset", e.offset).Str("id", e.id).Msg("a record has the ID of an earlier one, but another payload")
	if p.consumer.settings.deadLetter != nil {
		e.duplicate, e.rejected = true, true
		e.lastError = fmt.Errorf("%w: the first record with this ID had another payload", repository.ErrConflict)
	}
}

// traceDrops reports, once each, the entries that are about to be finished without having been handled.
func (p *partition) traceDrops(entries []*entry) {
	tell := p.consumer.settings.onDuplicate
	dropped := func(e *entry) bool { return !e.handled.Load() }
	if tell != nil && slices.ContainsFunc(entries, dropped) {
		defer p.consumer.delivering.enter()()
	}
	for _, e := range entries {
		if !dropped(e) {
			continue
		}
		e.traced.Do(func() {
			p.log.Debug().Int64("offset", e.offset).Str("id", e.id).Msg("dropped a duplicate")
			if tell != nil {
				p.tellOfDrop(tell, e)
			}
		})
	}
}

func (p *partition) tellOfDrop(tell func(*Record), e *entry) {
	defer func() {
		if cause := recover(); cause != nil {
			p.log.Error().Str("panic", fmt.Sprint(cause)).Int64("offset", e.offset).Str("id", e.id).
				Msg("the function of WithOnDuplicate panicked")
		}
	}()
	tell(&Record{message: e.message, id: e.id, attempt: 1, duplicate: true, conflict: e.conflict, positional: e.positional})
}
