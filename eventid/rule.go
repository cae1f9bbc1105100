package eventid

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Record is what an ID is read from.
type Record struct {
	Key, Value []byte
	Headers    []RecordHeader
}

// RecordHeader is one header of a record. A kgo.RecordHeader or a kafka.Header converts to it.
type RecordHeader struct {
	Key   string
	Value []byte
}

// Rule says what makes a record's ID. The zero Rule reads the [Header].
type Rule struct {
	// Parts are joined in this order, by [Join]. A record that lacks one has no ID.
	Parts []Part

	// Exact takes each header's bytes as they are, even where they look like padded or blank text.
	// Set it for headers that hold binary numbers.
	Exact bool
}

// ID returns the record's ID, which is never empty. An error means that the record has none: it is
// a [*MissingError], or wraps [ErrNotJSON].
func (r Rule) ID(record Record) (string, error) {
	return r.id(record.Key, record.Value, record.Headers)
}

// id takes the fields apart, or the headers would follow the body to the heap.
func (r Rule) id(key, body []byte, headers []RecordHeader) (string, error) {
	parts := r.Parts
	if len(parts) == 0 {
		parts = []Part{FromHeader(Header)}
	}
	var document string // the body, once it is known to be JSON
	values := make([]string, 0, 4)
	for _, part := range parts {
		var value string
		var missing *MissingError
		switch part.source {
		case headerSource:
			value, missing = headerValue(headers, part.header(), r.Exact)
		case keySource:
			if value = string(key); value == "" {
				missing = &MissingError{}
			}
		case jsonSource:
			if document == "" {
				if err := checkJSON(body); err != nil {
					return "", err
				}
				document = string(body)
			}
			value, missing = jsonValue(document, part.path)
		}
		if missing != nil {
			missing.Part = part
			return "", missing
		}
		values = append(values, value)
	}
	return Join(values...), nil
}

// Part is one place in a record that a [Rule] reads.
type Part struct {
	source source
	name   string   // of the header, or the path as it was written
	path   []string // outermost first
}

type source int

const (
	headerSource source = iota
	keySource
	jsonSource
)

// FromHeader is the last header of that name, in that exact case. Text is trimmed, and any other
// value is taken whole. An empty name means [Header].
func FromHeader(name string) Part { return Part{source: headerSource, name: name} }

// FromKey is the record's key, byte for byte, as Kafka itself tells keys apart.
func FromKey() Part { return Part{source: keySource} }

// FromJSON is a field of the record's value, such as id, order.id or items.0.id. A backslash makes
// the next character part of a name.
//
// A string stands for its text, and any other value for "json:" and its spelling, so the number 1
// is not the string "1". Null, a blank string, {}, [] and a repeated name give no ID.
func FromJSON(path string) (Part, error) {
	names, err := splitPath(path)
	if err != nil {
		return Part{}, err
	}
	return Part{source: jsonSource, name: path, path: names}, nil
}

// String names the part for a reader, as in `header "ce_id"`.
func (p Part) String() string {
	switch p.source {
	case keySource:
		return "key"
	case jsonSource:
		return fmt.Sprintf("field %q", p.name)
	default:
		return fmt.Sprintf("header %q", p.header())
	}
}

func (p Part) header() string { return cmp.Or(p.name, Header) }

// separator comes before each part of a joined ID. Text in a header cannot hold it, and no JSON
// value's ID has it after jsonPrefix, so neither can be taken for a joined ID.
const separator = "\x1f"

// Join returns the ID that a [Rule] gives a record whose parts have these values. Different lists
// give different IDs. One value is its own ID, unless it is binary and starts as a joined ID does.
func Join(values ...string) string {
	if len(values) == 1 && !strings.HasPrefix(values[0], jsonPrefix+separator) {
		return values[0]
	}
	id := append(make([]byte, 0, 128), jsonPrefix...)
	for _, value := range values {
		id = strconv.AppendInt(append(id, separator...), int64(len(value)), 10)
		id = append(append(id, ':'), value...)
	}
	return string(id)
}
