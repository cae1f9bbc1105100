package eventid

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unicode"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/uuid"

	"github.com/seenlog/seenlog/headers"
)

// Header is the name of the header that carries a record's ID. Its case matters.
const Header = "event_id"

// Resolve returns the ID in the record's last [Header], or topic:partition:offset when that header
// is absent, null, empty or blank. The result is never empty.
func Resolve(m *kafka.Message) string {
	return Resolver{}.Resolve(m)
}

// Lookup returns the ID in the record's last [Header]. Where [Resolve] would fall back to the
// record's offset, it returns "" and false.
func Lookup(m *kafka.Message) (id string, ok bool) {
	return Resolver{}.Lookup(m)
}

// Stamp gives an outgoing message a new UUIDv7 as its only [Header], and returns it. Stamp a
// message once, before the first attempt to send it.
//
// An ID that is already there is replaced. It may have come with headers copied from another
// event, and two events that share an ID lose one of the two.
func Stamp(m *kafka.Message) (string, error) {
	return Resolver{}.Stamp(m)
}

// Resolver applies the package's rules to another header, such as CloudEvents' "ce_id".
type Resolver struct {
	// Header names the header that carries the ID. Empty means "event_id".
	Header string
}

// Resolve is like the function [Resolve], for the resolver's header.
func (r Resolver) Resolve(m *kafka.Message) string {
	if id, ok := r.Lookup(m); ok {
		return id
	}
	var place kafka.TopicPartition
	if m != nil {
		place = m.TopicPartition
	}
	var topic string
	if place.Topic != nil {
		topic = *place.Topic
	}
	return fmt.Sprintf("%s:%d:%d", topic, place.Partition, int64(place.Offset))
}

// Lookup is like the function [Lookup], for the resolver's header.
func (r Resolver) Lookup(m *kafka.Message) (id string, ok bool) {
	if m == nil {
		return "", false
	}
	value, _ := headers.Last(m.Headers, r.name())
	value = bytes.TrimFunc(value, isJavaTrimmed)
	if len(bytes.TrimLeftFunc(value, isJavaWhitespace)) == 0 {
		return "", false
	}
	return string(value), true
}

// Stamp is like the function [Stamp], for the resolver's header.
func (r Resolver) Stamp(m *kafka.Message) (string, error) {
	if m == nil {
		return "", errors.New("stamp an event ID: the message is nil")
	}
	fresh, err := uuid.NewV7()
	if err != nil {
		return "", fmt.Errorf("stamp an event ID: %w", err)
	}
	id, name := fresh.String(), r.name()
	// Work on a copy: messages that share a slice of headers must not end up sharing an ID.
	m.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h kafka.Header) bool { return h.Key == name })
	m.Headers = append(m.Headers, kafka.Header{Key: name, Value: []byte(id)})
	return id, nil
}

func (r Resolver) name() string {
	return cmp.Or(r.Header, Header)
}

// isJavaTrimmed reports whether Java's String.trim strips r. Java services that read the same
// topic must arrive at the same ID, so Go's idea of white space will not do.
func isJavaTrimmed(r rune) bool {
	return r <= ' '
}

// isJavaWhitespace is Java's Character.isWhitespace, on which String.isBlank rests.
func isJavaWhitespace(r rune) bool {
	switch r {
	case '\u001C', '\u001D', '\u001E', '\u001F':
		return true
	case '\u0085', '\u00A0', '\u2007', '\u202F':
		return false
	}
	return unicode.IsSpace(r)
}
