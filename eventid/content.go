package eventid

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/seenlog/seenlog/internal/framing"
)

// FromContent is a digest of the record's key and of its [Rule.Payload], for events that have no ID. Two events
// that are equal in both are one. A tombstone or an empty value has no ID, since a key may be deleted many times.
func FromContent() Part { return Part{source: contentSource} }

// Payload returns a record's value without what its schema's version changes. With a Registry, a framed value becomes
// its type's name and its fields. A JSON Schema is named by its title, or else by its ID. Any other value keeps its
// bytes and its schema's ID, since OrderPlaced and OrderCancelled may have the same fields.
// An error wraps [ErrInterrupted] or [ErrSchema].
func (r Rule) Payload(ctx context.Context, record Record) ([]byte, error) {
	return r.payload(ctx, record.Topic, record.Value, record.Headers)
}

func (r Rule) payload(ctx context.Context, topic string, body []byte, headers []RecordHeader) ([]byte, error) {
	frame, framed := frameOf(body, headers, framing.ValueHeader)
	if !framed {
		return body, nil
	}
	schema, err := r.payloadSchema(ctx, topic, frame)
	if err != nil {
		return nil, err
	}
	if schema != nil {
		if value, err := schema.Read(frame, nil, nil); err == nil {
			return decodedPayload(value), nil
		}
	}
	if frame.InHeader {
		header, _ := lastHeader(headers, framing.ValueHeader)
		return slices.Concat(header, body), nil
	}
	return body, nil
}

// decodedPayload marks text, so that the string "1" is not the number 1. Digests of it are stored.
func decodedPayload(value framing.Value) []byte {
	switch value.Kind {
	case framing.Text:
		return slices.Concat([]byte(value.Type+`"`), value.Bytes)
	case framing.JSON:
		return slices.Concat([]byte(value.Type+":"), value.Bytes)
	}
	return []byte{}
}

// payloadSchema returns nil for a value that counts byte for byte.
func (r Rule) payloadSchema(ctx context.Context, topic string, frame framing.Frame) (framing.Schema, error) {
	switch {
	case r.Registry == nil:
		return nil, nil
	case frame.InHeader:
		return r.Registry.Schema(ctx, frame.Schema)
	}
	schema, err := r.schemaUnlessPlain(ctx, frame.Schema, topic, framing.Values)
	const restOfNumber = 3 // a big-endian long or double may fit a schema by chance
	if schema == nil || len(frame.Body) != restOfNumber {
		return schema, err
	}
	use, err := r.Registry.Use(ctx, frame.Schema, topic, framing.Values)
	if use != framing.OwnSubject {
		return nil, err
	}
	return schema, nil
}

// contentID is stored, so it must stay the same across releases.
func contentID(key, payload []byte, d *digester) (string, *MissingError) {
	if len(payload) == 0 {
		return "", &MissingError{detail: "the value is null or empty", cause: ErrIndistinct}
	}
	d.reset()
	d.addBytes(key)
	d.addBytes(payload)
	sum := sha256.Sum256(d.text)
	id := append(make([]byte, 0, 64), "content:"...)
	return string(hex.AppendEncode(id, sum[:len(digest{})])), nil
}
