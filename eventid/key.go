package eventid

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/seenlog/seenlog/internal/framing"
)

// KeyFormat says whether keys carry the ID of a schema. It matters only to a [Rule] with a Registry:
// without one, every key counts byte for byte.
//
// A key's bytes cannot tell. A big-endian number starts with a zero byte too, and cutting five bytes
// off two such numbers could make one ID of them.
type KeyFormat uint8

const (
	// DetectKeys takes a key for framed if a header names its schema, or if it decodes whole under a schema
	// of the subject TOPIC-key. One that does not fit its schema, or whose schema is only for values, is plain. So is
	// one whose schema is unknown, if the topic has no such subject. Any other gives [ErrSchema].
	DetectKeys KeyFormat = iota
	// FramedKeys takes every key for framed that looks so.
	FramedKeys
	// PlainKeys takes every key byte for byte.
	PlainKeys
)

// mostLikelySchema tells frames from most hashes and other data that start with a zero byte.
// Registries count their schemas from 1, or from 100,001.
const mostLikelySchema = 1<<24 - 1

// unframedKey returns what stands for a key in an ID: its value if it is framed, and else its bytes.
func (r Rule) unframedKey(ctx context.Context, topic string, key []byte, headers []RecordHeader) ([]byte, error) {
	frame, framed := frameOf(key, headers, framing.KeyHeader)
	certain := frame.InHeader || r.KeyFormat == FramedKeys
	var schema framing.Schema
	var err error
	switch {
	case framed && certain:
		schema, err = r.Registry.Schema(ctx, frame.Schema)
	case framed:
		schema, err = r.schemaUnlessPlain(ctx, frame.Schema, topic, framing.Keys)
	}
	if err != nil || schema == nil {
		return key, err
	}
	value, fits := decodeKey(schema, frame)
	if !fits {
		return key, nil
	}
	if certain {
		return value, nil
	}
	use, err := r.Registry.Use(ctx, frame.Schema, topic, framing.Keys)
	switch {
	case err != nil:
		return nil, err
	case use == framing.OwnSubject:
		return value, nil
	case use == framing.OnlyValues:
		return key, nil
	}
	return nil, fmt.Errorf("%w: the key fits schema %s, but that is not under the subject %q, so the key may be a plain binary one; "+
		"give --key-format framed or plain (the rule's KeyFormat)", ErrSchema, frame.Schema, topic+string(framing.Keys))
}

// decodeKey puts a record's type before its fields, since a topic may have both a CustomerKey and an OrderKey.
// Only null and the empty string are no key. A record whose fields are all zero is one, although it is written as {}.
func decodeKey(schema framing.Schema, frame framing.Frame) (key []byte, fits bool) {
	value, err := readKey(schema, frame)
	switch {
	case err != nil:
		return nil, false
	case value.Kind == framing.JSON && value.Bytes[0] == '{':
		return slices.Concat([]byte(jsonPrefix+value.Type), value.Bytes), true
	case value.Kind == framing.JSON:
		return append([]byte(jsonPrefix), value.Bytes...), true
	case bytes.HasPrefix(value.Bytes, []byte(jsonPrefix)):
		return []byte(decodedID(value)), true
	}
	return value.Bytes, true
}

func readKey(schema framing.Schema, frame framing.Frame) (framing.Value, error) {
	if schema, is := schema.(framing.JSONSchema); is {
		return schema.ReadKey(frame)
	}
	return schema.Read(frame, nil, nil)
}
