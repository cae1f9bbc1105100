package registry

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/framing"
)

var (
	errCutShort  = errors.New("it ends early, or has a length or an index that is out of range")
	errLeftOver  = errors.New("bytes are left over")
	errManyEmpty = errors.New("it has too many values that take no bytes")
)

// Read first walks over the whole body. Under a wrong schema, such as another registry's of the same number,
// a field might else read as the same few bytes in every event.
func (t *avroType) Read(frame framing.Frame, path []string, room []byte) (framing.Value, error) {
	r := newAvroReader(frame.Body)
	r.skip(t, 0)
	if r.err == nil && len(r.data) > 0 {
		r.err = errLeftOver
	}
	if r.err != nil {
		return framing.Value{}, r.err
	}

	// The way to a field may pass a value twice, but no more often than the path has names.
	r = avroReader{data: frame.Body, steps: math.MaxInt}
	declared, start := t, r.data // a union and its index, which write needs too
	at := r.branch(t)
	outermost := at.name
	for depth, name := range path {
		if declared = r.seek(at, name); declared == nil {
			return framing.Value{}, at.absent(depth)
		}
		start = r.data
		at = r.branch(declared)
	}
	var value framing.Value
	if at.kind < avroArray {
		value = r.scalar(at, room)
	}
	// Under a tag, the nil UUID would pass for an ID.
	isPlaceholder := len(path) > 0 && at.kind == avroFixed && declared.tagged[at] && eventid.IsPlaceholder(string(value.Bytes))
	if at.kind >= avroArray || declared.tagged[at] && !isPlaceholder {
		w := jsonWriter{out: room}
		r.data = start
		r.write(&w, declared)
		value = jsonValue(w.out)
	}
	value.Type = outermost
	return value, r.err
}

func (t *avroType) absent(depth int) error {
	if t.kind == avroRecord {
		return &framing.AbsentError{Depth: depth, Found: t.names}
	}
	return &framing.AbsentError{Depth: depth}
}

// avroReader reads Avro's binary encoding. After its first fault it has no data, and every loop ends.
type avroReader struct {
	data []byte
	// steps bounds the work, since null and an empty record take no bytes, and an array may have 2^63 of them.
	steps int
	err   error
}

func newAvroReader(body []byte) avroReader {
	const leastSteps, stepsPerByte = 1 << 16, 16
	return avroReader{data: body, steps: leastSteps + stepsPerByte*len(body)}
}

func (r *avroReader) fail(err error) {
	if r.err == nil {
		r.data, r.err = nil, err
	}
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.data)
	if size <= 0 {
		r.fail(errCutShort)
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.data)) {
		r.fail(errCutShort)
		return nil
	}
	taken := r.data[:size:size]
	r.data = r.data[size:]
	return taken
}

func (r *avroReader) index(count int) (index int, ok bool) {
	n := r.long()
	if n < 0 || n >= int64(count) {
		r.fail(errCutShort)
	}
	return int(n), r.err == nil
}

var avroNothing = &avroType{kind: avroNull}

// branch returns the type that a union's value has, and any other type itself.
func (r *avroReader) branch(t *avroType) *avroType {
	if t.kind != avroUnion {
		return t
	}
	if i, ok := r.index(len(t.children)); ok {
		return t.children[i]
	}
	return avroNothing
}

// next reports whether an array or a map has another item. left counts those of the current block, from 0.
func (r *avroReader) next(left *int64) bool {
	if *left == 0 {
		*left = r.long()
		if *left < 0 { // the block's size follows
			*left = -*left
			r.long()
		}
	}
	*left--
	return *left != -1 && r.err == nil
}

func (r *avroReader) skip(t *avroType, depth int) {
	r.steps--
	switch {
	case r.steps < 0:
		r.fail(errManyEmpty)
	case depth > mostDepth:
		r.fail(errTooDeep)
	}
	if r.err != nil {
		return
	}
	switch t = r.branch(t); t.kind {
	case avroBoolean:
		r.take(1)
	case avroInteger:
		r.long()
	case avroFloat:
		r.take(4)
	case avroDouble:
		r.take(8)
	case avroBytes:
		r.take(r.long())
	case avroFixed:
		r.take(int64(t.size))
	case avroEnum:
		r.index(len(t.names))
	case avroArray, avroMap:
		for left := int64(0); r.next(&left); {
			if t.kind == avroMap {
				r.take(r.long())
			}
			r.skip(t.children[0], depth+1)
		}
	case avroRecord:
		for _, field := range t.children {
			r.skip(field, depth+1)
		}
	}
}

// The methods below take data that skip has found whole.

// seek moves to a field, an element or an entry, and returns its type, or nil if there is none.
func (r *avroReader) seek(t *avroType, name string) *avroType {
	switch t.kind {
	case avroRecord:
		index, found := t.indexes[name]
		if !found {
			return nil
		}
		for _, field := range t.children[:index] {
			r.skip(field, 0)
		}
		return t.children[index]
	case avroArray:
		before := arrayIndex(name)
		for left := int64(0); r.next(&left); before-- {
			if before == 0 {
				return t.children[0]
			}
			r.skip(t.children[0], 0)
		}
	case avroMap:
		return r.seekEntry(t.children[0], name)
	}
	return nil
}

// seekEntry takes the last entry of a key, as decoders do.
func (r *avroReader) seekEntry(values *avroType, key string) (found *avroType) {
	var at []byte
	for left := int64(0); r.next(&left); {
		if string(r.take(r.long())) == key {
			found, at = values, r.data
		}
		r.skip(values, 0)
	}
	r.data = at
	return found
}

func (r *avroReader) scalar(t *avroType, room []byte) framing.Value {
	switch t.kind {
	case avroBoolean:
		return jsonValue(strconv.AppendBool(room, r.take(1)[0] != 0))
	case avroInteger:
		return intValue(room, r.long())
	case avroFloat:
		return floatValue(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4))))
	case avroDouble:
		return floatValue(math.Float64frombits(binary.LittleEndian.Uint64(r.take(8))))
	case avroEnum:
		return textValue(append(room, t.names[r.long()]...))
	case avroBytes:
		return t.bytesValue(r.take(r.long()), room)
	case avroFixed:
		return t.bytesValue(r.take(int64(t.size)), room)
	}
	return framing.Value{}
}

func (t *avroType) bytesValue(data, room []byte) framing.Value {
	const mostDecimalBytes, mostScale = 512, 1000 // arithmetic on more is slow, and no database has it
	switch {
	case t.isUUID:
		return textValue(append(room, uuid.UUID(data).String()...))
	case t.isDecimal && len(data) <= mostDecimalBytes && t.scale <= mostScale:
		// Trailing zeros would make the ID depend on the scale.
		text := avro.RatFromBytes(data, t.scale).FloatString(t.scale + 1)
		return jsonValue(append(room, strings.TrimSuffix(strings.TrimRight(text, "0"), ".")...))
	}
	return textValue(data)
}

// These tell apart a union's branches that look alike. No field of Avro can start with the mark.
const (
	tagMark    = "@"
	typeField  = tagMark + "type"
	valueField = tagMark + "value"
)

func (r *avroReader) write(w *jsonWriter, t *avroType) {
	if err := w.check(0); err != nil {
		r.fail(err)
		return
	}
	tagged := t.tagged
	switch t = r.branch(t); t.kind {
	case avroArray:
		start := w.beginArray()
		for left := int64(0); r.next(&left); {
			w.element(start)
			r.write(w, t.children[0])
		}
		w.endArray()
	case avroMap:
		object := w.beginObject()
		for left := int64(0); r.next(&left); {
			key, from := string(r.take(r.long())), len(w.out)
			if len(tagged) > 0 && strings.HasPrefix(key, tagMark) { // so that a map cannot spell another branch
				key = tagMark + key
			}
			r.write(w, t.children[0])
			w.entry(key, from)
		}
		r.endObject(w, object)
	case avroRecord:
		object := w.beginObject()
		if tagged[t] {
			t.writeTag(w)
		}
		for i, field := range t.children {
			from := len(w.out)
			r.write(w, field)
			if !t.zeroDefaults[i] || !isZero(w.out[from:]) {
				w.field(t.names[i], from)
			}
		}
		r.endObject(w, object)
	default:
		if !tagged[t] {
			w.scalar(r.scalar(t, w.room[:0]))
			return
		}
		object := w.beginObject()
		w.scalar(r.scalar(t, w.room[:0]))
		w.entry(valueField, object.out)
		t.writeTag(w)
		r.endObject(w, object)
	}
}

func (t *avroType) writeTag(w *jsonWriter) {
	from := len(w.out)
	w.out = appendQuoted(w.out, t.name)
	w.entry(typeField, from)
}

// endObject leaves the output as it is after a fault, so that it stays too long and nothing more is read.
func (r *avroReader) endObject(w *jsonWriter, o object) {
	if r.err == nil {
		w.endObject(o)
	}
}
