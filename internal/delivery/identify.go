package delivery

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/seenlog/seenlog/internal/kafka"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/deadletter"
	"github.com/seenlog/seenlog/internal/identify"
)

// rereadPause spaces the tries to read the records on which an ID depends.
const rereadPause = time.Second

// identifier is what is known of one partition's IDs. It belongs to the partition's worker.
type identifier struct {
	partition *identify.Partition // nil until the first record, and after a seek
	// unmatched counts the records in a row whose places were not stored without an epoch.
	unmatched int
}

// identify sets an entry's ID. One that has none is counted, and known by its place in the log.
func (p *Partition) identify(e *entry) {
	verdict, err := p.awaitVerdict(e)
	e.rejected, e.lastError = verdict.Refusal != nil, verdict.Refusal
	switch {
	case err != nil: // the partition is stopping, and delivers no more
		e.id, e.positional = p.placeOf(e), true
	case verdict.ID == "":
		e.id, e.positional = p.positionalID(e), true
		p.dispatcher.Counts.WithoutID.Add(1)
	default:
		e.id, e.digest = p.config.FitID(verdict.ID), p.digestOf(&e.message)
	}
	if errors.Is(verdict.Refusal, identify.ErrKeyReused) {
		p.refuseAsConflict(e, verdict.Refusal)
	}
}

// awaitVerdict waits out the brokers' faults. It fails only if the partition is stopping, and stops it if need be.
func (p *Partition) awaitVerdict(e *entry) (identify.Verdict, error) {
	c, m := p.config, &e.message
	if p.ids.partition == nil {
		topic := p.dispatcher.topicIDs(p.assignment.Topic)
		p.ids.partition = topic.Partition(p.assignment.Number, p.assignment.Source, p.log)
	}
	record := m.Event()
	if c.IDFunc != nil {
		id, missing := p.callIDFunc(m, record)
		return p.ids.partition.Judge(p.stopping, e.message.Offset, record, id, missing)
	}
	for p.stopping.Err() == nil {
		verdict, err := p.ids.partition.Identify(p.stopping, e.message.Offset, record)
		switch {
		case err == nil:
			return verdict, nil
		case errors.Is(err, identify.ErrNoID):
			p.config.Fail(fmt.Errorf("%s partition %d offset %d: %w", p.assignment.Topic, p.assignment.Number, e.message.Offset, err))
			p.stop()
		case p.stopping.Err() == nil:
			p.outageLog.Warn().Err(err).Msg("waiting to identify a record")
			p.backOff(p.stopping, rereadPause)
		}
	}
	return identify.Verdict{}, p.stopping.Err()
}

func (c *Config) identifyOptions() identify.Options {
	return identify.Options{
		Rule: c.IDRule, Required: c.RequireID, SetsAside: c.DeadLetter != nil, Compared: c.comparesPayloads(), Quiet: !c.deduplicates,
		Observe: c.Observe, Digested: c.ChecksConflicts, OwnPayload: c.comparesPayloads() && c.PayloadFunc != nil, DefaultHeader: c.headerCheck(),
	}
}

// headerCheck stops a consumer only where a misspelt header would let duplicates through.
func (c *Config) headerCheck() identify.HeaderCheck {
	if c.deduplicates || c.TargetDeduplicates {
		return identify.IfMisspelt
	}
	return identify.Unchecked
}

// epochMark comes before the leader epoch, at the end of a positional ID.
const epochMark = "#"

// positionalID names a record's place in the log. One that was redriven keeps its first place, so
// that the groups which handled it there drop it.
func (p *Partition) positionalID(e *entry) string {
	var origin []byte
	for _, header := range e.message.Headers {
		if header.Key == deadletter.OriginName {
			origin = header.Value
		}
	}
	if strings.HasPrefix(string(origin), p.assignment.Topic+":") {
		id, _ := p.asStored(string(origin))
		return p.config.FitID(id)
	}
	// What an earlier release handled is read again only at the start, after a crash or a rewind.
	const mostUnmatched = 64
	if p.ids.unmatched >= mostUnmatched {
		return p.placeOf(e)
	}
	id, matched := p.asStored(p.placeOf(e))
	p.ids.unmatched++
	if matched {
		p.ids.unmatched = 0
	}
	return id
}

// placeOf tells a record from those that had its offset before: in a topic that was recreated since, or
// under a leader that an unclean election replaced. A record keeps the epoch in which it was written.
func (p *Partition) placeOf(e *entry) string {
	id := p.assignment.Topic + ":" + strconv.Itoa(int(p.assignment.Number)) + ":" + strconv.FormatInt(e.message.Offset, 10)
	if epoch := e.message.LeaderEpoch; epoch >= 0 {
		return id + "@" + p.assignment.TopicID + epochMark + strconv.Itoa(int(epoch))
	}
	if p.assignment.TopicID != "" {
		id += "@" + p.assignment.TopicID
	}
	return id
}

// asStored returns a place without its epoch, if the repository has it so, as earlier releases stored it.
func (p *Partition) asStored(place string) (id string, matched bool) {
	earlier, _, hasEpoch := strings.Cut(place, epochMark)
	if !hasEpoch || !p.config.deduplicates {
		return place, false
	}
	earlier = p.config.FitID(strings.TrimSuffix(earlier, "@"))
	for outage := newOutageBackoff(); p.stopping.Err() == nil; {
		stored, err := p.config.Repository.Contains(p.stopping, earlier)
		p.checkRepository(p.stopping, err, outage)
		if stored {
			return earlier, true
		}
		if err == nil {
			break
		}
	}
	return place, false
}

func (p *Partition) callIDFunc(m *kafka.Record, record eventid.Record) (id string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the ID function panicked: %v", cause)
			p.log.Error().Str("panic", fmt.Sprint(cause)).Int64("offset", m.Offset).
				Msg("the ID function panicked, so copies of this record will not be recognised")
		}
	}()
	id = p.config.IDFunc(m.Clone())
	switch {
	case id == "":
		return "", fmt.Errorf("the ID function gave none; the headers are %.64q", identify.HeaderNames(record))
	case eventid.IsPlaceholder(id):
		return "", fmt.Errorf("the ID function gave %q: %w", id, eventid.ErrPlaceholder)
	}
	return id, nil
}
