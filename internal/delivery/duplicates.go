package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seenlog/seenlog/internal/kafka"

	"github.com/seenlog/seenlog/internal/deadletter"
	"github.com/seenlog/seenlog/internal/identify"
	"github.com/seenlog/seenlog/internal/protocol"
	"github.com/seenlog/seenlog/internal/record"
)

// claims has each ID stored with where its record was read, and with its digest if payloads are compared.
func (b *batch) claims() Claims {
	c := b.partition.config
	claims := Claims{IDs: make([]string, len(b.entries))}
	for i, e := range b.entries {
		claims.IDs[i] = e.id
	}
	if !c.deduplicates {
		return claims
	}
	claims.Origins = make([]record.Origin, len(b.entries))
	if c.comparesPayloads() {
		claims.Digests = make([]record.Digest, len(b.entries))
	}
	group := deadletter.Shorten(c.Group)
	for i, e := range b.entries {
		claims.Origins[i] = record.Origin{Group: group, Topic: e.message.Topic, Partition: e.message.Partition, Offset: e.message.Offset}
		if claims.Digests != nil {
			claims.Digests[i] = e.digest
		}
	}
	return claims
}

// comparesPayloads is also true if the key alone is the ID, since a key's updates would pass for its copies.
func (c *Config) comparesPayloads() bool {
	return c.ChecksConflicts || c.deduplicates && !c.Observe && identify.KeyOnly(c.IDRule)
}

func (p *Partition) digestOf(m *kafka.Record) (digest record.Digest) {
	c := p.config
	switch {
	case !c.comparesPayloads():
		return digest
	case c.PayloadFunc == nil:
		return record.DigestOf(p.ids.partition.Payload(m.Value))
	}
	defer func() {
		if cause := recover(); cause != nil {
			digest = record.DigestOf(m.Value)
			p.log.Error().Str("panic", fmt.Sprint(cause)).Int64("offset", m.Offset).
				Msg("the payload function panicked, so this record's whole value is compared")
		}
	}()
	return record.DigestOf(c.PayloadFunc(m.Clone()))
}

var errUncompared = errors.New("payloads are not compared: a wrapper around the repository must pass on DoBatch's options and IDs")

func (b *batch) noteConflicts(conflicts []bool, outcomes []protocol.Outcome) {
	if !b.partition.config.comparesPayloads() {
		return
	}
	for i, outcome := range outcomes {
		switch e := b.entries[i]; {
		case outcome != protocol.Duplicate, e.handled.Load(), e.conflict, !e.digest.IsSet():
		case len(conflicts) != len(outcomes):
			b.partition.config.Fail(errUncompared)
			b.partition.stop()
			outcomes[i] = protocol.Unfinished
		case conflicts[i]:
			b.partition.noteConflict(e)
		}
	}
}

// noteConflict marks a duplicate with another payload for the dead-letter topic. Without one, it stops the consumer.
func (p *Partition) noteConflict(e *entry) {
	cause := identify.ErrKeyReused
	if p.config.ChecksConflicts {
		cause = errors.New("the first record with this ID had another payload")
	}
	e.duplicate = true
	p.refuseAsConflict(e, cause)
}

func (p *Partition) refuseAsConflict(e *entry, cause error) {
	e.conflict, e.rejected = true, true
	e.lastError = fmt.Errorf("%w: %w", p.config.ErrConflict, cause)
	p.dispatcher.Counts.Conflicts.Add(1)
	p.log.Warn().Int64("offset", e.message.Offset).Str("id", e.id).Msg("a record has the ID of an earlier one, but another payload")
}

// traceDrops reports, once each, the entries that are about to be finished without having been handled.
func (p *Partition) traceDrops(entries []*entry) {
	tell := p.config.OnDuplicate
	dropped := func(e *entry) bool { return !e.handled.Load() }
	if tell != nil && slices.ContainsFunc(entries, dropped) {
		defer p.dispatcher.delivering.enter()()
	}
	for _, e := range entries {
		if !dropped(e) {
			continue
		}
		e.traced.Do(func() {
			p.log.Debug().Int64("offset", e.message.Offset).Str("id", e.id).Msg("dropped a duplicate")
			if tell != nil {
				p.tellOfDrop(tell, e)
			}
		})
	}
}

func (p *Partition) tellOfDrop(tell func(*Handle), e *entry) {
	defer func() {
		if cause := recover(); cause != nil {
			p.log.Error().Str("panic", fmt.Sprint(cause)).Int64("offset", e.message.Offset).Str("id", e.id).
				Msg("the function of WithOnDuplicate panicked")
		}
	}()
	dropped := e.record()
	dropped.Attempt, dropped.Duplicate = 1, true
	tell(NewHandle(dropped))
}
