package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/seenlog/seenlog/internal/framing"
)

var (
	errNotJSON    = errors.New("it is not JSON")
	errLostEscape = errors.New("it has an escape that stands for no character")
)

// jsonSchema writes a body anew, so that its white space, its escapes and the order of its names do not matter.
// Numbers keep their spelling, so that none is rounded.
type jsonSchema struct{ title string }

var _ framing.JSONSchema = jsonSchema{}

func (s jsonSchema) Read(frame framing.Frame, _ []string, room []byte) (framing.Value, error) {
	return s.read(frame, &jsonRewriter{jsonWriter: jsonWriter{out: room}, keepsNulls: true})
}

func (s jsonSchema) ReadKey(frame framing.Frame) (framing.Value, error) {
	return s.read(frame, &jsonRewriter{})
}

func (s jsonSchema) read(frame framing.Frame, w *jsonRewriter) (value framing.Value, err error) {
	if !json.Valid(frame.Body) {
		return value, errNotJSON
	}
	switch body := gjson.ParseBytes(frame.Body); body.Type {
	case gjson.Null:
	case gjson.String:
		value, err = textValue([]byte(body.Str)), checkEscapes(body)
	default:
		err = w.write(body, 0)
		value = jsonValue(w.out)
	}
	value.Type = s.title
	if s.title == "" { // nothing else tells two such types apart
		value.Type = "#" + frame.Schema.String()
	}
	return value, err
}

// checkEscapes refuses a string that may have lost something, since every lone surrogate decodes as U+FFFD.
func checkEscapes(text gjson.Result) error {
	if strings.Contains(text.Raw, `\u`) && strings.Contains(text.Str, string(utf8.RuneError)) {
		return errLostEscape
	}
	return nil
}

type jsonRewriter struct {
	jsonWriter
	keepsNulls bool
}

func (w *jsonRewriter) write(value gjson.Result, depth int) error {
	switch {
	case value.IsObject():
		return w.writeObject(value, depth)
	case value.IsArray():
		return w.writeArray(value, depth)
	case value.Type == gjson.String:
		w.out = appendQuoted(w.out, value.Str)
		return checkEscapes(value)
	}
	w.out = append(w.out, value.Raw...)
	return nil
}

func (w *jsonRewriter) writeObject(value gjson.Result, depth int) error {
	if err := w.check(depth); err != nil {
		return err
	}
	object := w.beginObject()
	for name, member := range value.ForEach {
		from := len(w.out)
		if err := cmp.Or(checkEscapes(name), w.write(member, depth+1)); err != nil {
			return err
		}
		if w.keepsNulls || member.Type != gjson.Null {
			w.entry(name.Str, from)
		}
	}
	w.endObject(object)
	return nil
}

func (w *jsonRewriter) writeArray(value gjson.Result, depth int) error {
	if err := w.check(depth); err != nil {
		return err
	}
	start := w.beginArray()
	for _, element := range value.ForEach {
		w.element(start)
		if err := w.write(element, depth+1); err != nil {
			return err
		}
	}
	w.endArray()
	return nil
}
