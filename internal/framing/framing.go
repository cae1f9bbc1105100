// Package framing knows how a schema registry's clients mark data with its schema, and is what
// eventid and eventid/registry have in common. It imports no library of any format.
package framing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
)

// These headers name the schema of a key or a value that is itself bare.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// SchemaID names a schema by its number, or else by its GUID.
type SchemaID struct {
	Number uint32
	GUID   [16]byte
}

// String spells the ID as a registry's URLs do.
func (id SchemaID) String() string {
	if id.Number != 0 {
		return strconv.FormatUint(uint64(id.Number), 10)
	}
	g := id.GUID
	return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
}

// Frame is a key or a value, apart from the ID of its schema.
type Frame struct {
	Schema SchemaID
	Body   []byte

	// InHeader says that a header named the schema. Protobuf's message indexes are then in Indexes,
	// and otherwise at the start of Body.
	InHeader bool
	Indexes  []byte
}

// Of returns the frame that data has by its header, which may be nil, or else by its first bytes.
// Those may be a coincidence, as in a big-endian number.
func Of(data, header []byte) (frame Frame, framed bool) {
	const guidMark, guidEnd = 1, 17
	if data == nil {
		return Frame{}, false
	}
	if len(header) >= guidEnd && header[0] == guidMark {
		return Frame{Schema: SchemaID{GUID: [16]byte(header[1:guidEnd])}, Body: data, InHeader: true, Indexes: header[guidEnd:]}, true
	}
	if id, rest, ok := cutNumber(header); ok {
		return Frame{Schema: id, Body: data, InHeader: true, Indexes: rest}, true
	}
	id, rest, ok := cutNumber(data)
	return Frame{Schema: id, Body: rest}, ok
}

// cutNumber takes off a zero byte and a schema's number, which is a positive 32-bit integer.
func cutNumber(data []byte) (id SchemaID, rest []byte, ok bool) {
	const size = 5
	if len(data) < size || data[0] != 0 {
		return SchemaID{}, nil, false
	}
	number := binary.BigEndian.Uint32(data[1:size])
	return SchemaID{Number: number}, data[size:], int32(number) > 0
}

// Schema reads the data that was written with it. It is safe for concurrent use.
type Schema interface {
	// Read returns the value at a path, or all of it for an empty path. The result may use the memory of
	// room or of the frame. An error is an [*AbsentError], or says why the data does not fit the schema.
	Read(frame Frame, path []string, room []byte) (Value, error)
}

// Value is a value in a form that does not depend on its format. Stored IDs are made from it.
type Value struct {
	Kind  Kind
	Bytes []byte
	// Implied marks a zero that Protobuf does not write, so that it may never have been set.
	Implied bool
	// Type is the full name of the outermost record or message, if it has one.
	// For a JSON Schema it is the title, or else made from the schema's ID.
	Type string
}

// Kind says what a value's bytes are.
type Kind uint8

const (
	Null Kind = iota
	Text      // a string, a symbol or bytes, as they are
	JSON      // a number, a boolean, or compact JSON with sorted names
)

// AbsentError says that a path ends early.
type AbsentError struct {
	Depth int      // the index of the name that is not there
	Found []string // the fields that are, which the caller must not change
}

func (e *AbsentError) Error() string {
	return fmt.Sprintf("name number %d of the path is not there", e.Depth+1)
}

// JSONSchema is a schema whose data describes itself, all but its type. Its Read returns the whole body, whatever
// the path, and keeps the fields that are null: in a patch, they say what to clear.
type JSONSchema interface {
	Schema
	// ReadKey is Read without the fields that are null.
	ReadKey(frame Frame) (Value, error)
}

// Side is what follows a topic's name in the subject of its keys or of its values.
type Side string

const (
	Keys   Side = "-key"
	Values Side = "-value"
)

// Use says whether one side of a topic's records is written with a schema, going by the registry's subjects.
type Use uint8

const (
	UnclearUse   Use = iota
	OwnSubject       // the schema is under that side's subject
	OnlyValues       // it is not, and all its subjects are for values
	Unregistered     // it has no subject, and that side has none either
)

var (
	// ErrInterrupted is eventid.ErrInterrupted.
	ErrInterrupted = errors.New("stopped waiting for the schema registry")
	// ErrSchema is eventid.ErrSchema.
	ErrSchema = errors.New("cannot use the record's schema")
)
