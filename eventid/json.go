package eventid

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// ErrNotJSON reports a record whose value is not one JSON document, although its ID is in a field.
var ErrNotJSON = errors.New("not JSON")

// jsonPrefix starts the ID of a value that is not plain text, so that the number 1 ("json:1") is
// not taken for the string "1" ("1").
const jsonPrefix = "json:"

func splitPath(path string) ([]string, error) {
	names := []string{""}
	for i := 0; i < len(path); i++ {
		if path[i] == '.' {
			names = append(names, "")
			continue
		}
		if path[i] == '\\' && i+1 < len(path) {
			i++
		}
		names[len(names)-1] += path[i : i+1]
	}
	if slices.Contains(names, "") {
		return nil, fmt.Errorf("%q has an empty name in it; write a path such as id, order.id or items.0.id", path)
	}
	return names, nil
}

func checkJSON(value []byte) error {
	if json.Valid(value) {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotJSON, json.Unmarshal(value, new(json.RawMessage)))
}

// jsonValue returns the ID at a path of a valid JSON document.
func jsonValue(document string, path []string) (string, *MissingError) {
	parent, value := gjson.Result{}, gjson.Parse(document)
	for i, name := range path {
		var count int
		parent = value
		switch value, count = child(parent, name); {
		case count > 1: // readers disagree on which one counts
			return "", lacking(parent, fmt.Sprintf("%q is there %d times", name, count))
		case count == 0 && (i > 0 || !parent.IsObject()):
			return "", lacking(parent, fmt.Sprintf("%s is %s with no %q", label(path[:i]), kind(parent), name))
		case count == 0:
			return "", lacking(parent, "")
		}
	}
	if id := valueID(value); id != "" {
		return id, nil
	}
	return "", lacking(parent, "it is null, blank or empty")
}

// child returns a member of an object or an element of an array, and how many have that name.
func child(parent gjson.Result, name string) (value gjson.Result, count int) {
	eachChild(parent, func(key string, member gjson.Result) {
		if key == name {
			value = member
			count++
		}
	})
	return value, count
}

// eachChild names the elements of an array by their indexes.
func eachChild(parent gjson.Result, visit func(name string, value gjson.Result)) {
	if parent.Type != gjson.JSON {
		return
	}
	array, index := parent.IsArray(), 0
	parent.ForEach(func(key, value gjson.Result) bool {
		if array {
			key.Str = strconv.Itoa(index)
			index++
		}
		visit(key.Str, value)
		return true
	})
}

func lacking(parent gjson.Result, detail string) *MissingError {
	missing := &MissingError{detail: detail}
	eachChild(parent, func(name string, _ gjson.Result) { missing.found(name) })
	return missing
}

func label(path []string) string {
	if len(path) == 0 {
		return "the value"
	}
	return strconv.Quote(strings.Join(path, "."))
}

func kind(value gjson.Result) string {
	switch {
	case value.IsObject():
		return "an object"
	case value.IsArray():
		return "an array"
	case value.Type == gjson.String:
		return "a string"
	}
	return "a plain value"
}

// valueID gives two values the same ID only if they are certainly equal, and "" to one that is none.
func valueID(value gjson.Result) string {
	switch value.Type {
	case gjson.Null:
		return ""
	case gjson.String:
		return stringID(value.Raw)
	case gjson.JSON:
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(value.Raw)) != nil || compact.Len() == len("{}") {
			return ""
		}
		return jsonPrefix + compact.String()
	default:
		return jsonPrefix + value.Raw // as spelled: no number is rounded
	}
}

// stringID returns the text that a JSON string stands for.
func stringID(literal string) string {
	text := literal[1 : len(literal)-1]
	if strings.Contains(text, `\`) {
		// Decoding turns every lone surrogate and invalid byte into U+FFFD.
		if json.Unmarshal([]byte(literal), &text) != nil || strings.ContainsRune(text, utf8.RuneError) {
			return jsonPrefix + literal
		}
	}
	switch {
	case strings.TrimSpace(text) == "":
		return ""
	case strings.HasPrefix(text, jsonPrefix):
		return jsonPrefix + literal
	default:
		return text
	}
}
