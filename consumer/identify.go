//go:build cgo

package consumer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/deadletter"
	"github.com/seenlog/seenlog/repository"
)

// ErrNoID is wrapped by the error that ends a consumer, or by a dead letter's, when a record has
// no ID in spite of [Builder.WithRequiredID].
var ErrNoID = errors.New("the record has no ID")

// identify sets an entry's ID. One that has none is counted, and known by its place in the log.
func (p *partition) identify(e *entry) {
	s := p.consumer.settings
	id, err := s.idOf(e.message)
	if err == nil {
		e.id, e.digest = repository.FitID(id), s.digestOf(e.message)
		return
	}
	e.id, e.positional = p.positionalID(e), true
	switch first := p.consumer.counts.withoutID.Add(1) == 1; {
	case s.requireID:
		e.rejected, e.lastError = true, fmt.Errorf("%w: %w", ErrNoID, err)
	case first && s.deduplicates:
		p.log.Warn().Err(err).Int64("offset", e.offset).
			Msg("a record has no ID, so its copies will not be dropped; further such records are only counted")
	}
}

// positionalID names a record's place in the log. One that was redriven keeps its first place, so
// that the groups which handled it there drop it.
func (p *partition) positionalID(e *entry) string {
	topic := p.subscription.Topic + ":"
	for _, header := range slices.Backward(e.message.Headers) {
		if header.Key != deadletter.OriginName {
			continue
		}
		if origin := string(header.Value); strings.HasPrefix(origin, topic) {
			return repository.FitID(origin)
		}
		break
	}
	id := topic + strconv.Itoa(int(p.number)) + ":" + strconv.FormatInt(e.offset, 10)
	if topicID := p.metadata.TopicID; topicID != "" {
		id += "@" + topicID // a recreated topic repeats its offsets
	}
	return id
}

func (s *settings) idOf(m *kafka.Message) (id string, err error) {
	if s.idFunc == nil {
		return s.idRule.MessageID(m)
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the ID function panicked: %v", cause)
			s.logger.Error().Str("panic", fmt.Sprint(cause)).Stringer("record", m).
				Msg("the ID function panicked, so copies of this record will not be recognised")
		}
	}()
	if id = s.idFunc(cloneMessage(m)); id != "" {
		return id, nil
	}
	const mostNames = 20
	var names []string
	for _, header := range m.Headers[:min(len(m.Headers), mostNames)] {
		names = append(names, header.Key)
	}
	return "", fmt.Errorf("the ID function gave none; the headers are %.64q", names)
}
