package filter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// JSONPrefix starts the ID of a value that is not plain text, so that the
// number 1 ("json:1") is not taken for the string "1" ("1").
const JSONPrefix = "json:"

// Key is the names that lead to a field of a JSON record, outermost first.
type Key []string

// ParseKey splits a path at its dots. A backslash makes the next character part of a name.
func ParseKey(path string) (Key, error) {
	key := Key{""}
	for i := 0; i < len(path); i++ {
		if path[i] == '.' {
			key = append(key, "")
			continue
		}
		if path[i] == '\\' && i+1 < len(path) {
			i++
		}
		key[len(key)-1] += path[i : i+1]
	}
	if slices.Contains(key, "") {
		return nil, fmt.Errorf("%q has an empty name in it; write a path such as id or order.id", path)
	}
	return key, nil
}

func checkJSON(record []byte) error {
	if json.Valid(record) {
		return nil
	}
	return errors.Join(
		fmt.Errorf("not JSON: %w", json.Unmarshal(record, new(json.RawMessage))),
		errors.New(`each line must be a whole record; "jq -c" writes them so`))
}

// id returns the ID of a valid JSON record, or "" if it has none.
// Two records get the same ID only if their values are certainly equal.
func (k Key) id(record string) string {
	value := gjson.Parse(record)
	for _, name := range k {
		value = onlyMember(value, name)
	}
	switch value.Type {
	case gjson.Null: // or missing
		return ""
	case gjson.String:
		return stringID(value.Raw)
	case gjson.JSON:
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(value.Raw)) != nil || compact.Len() == len("{}") {
			return ""
		}
		return JSONPrefix + compact.String()
	default:
		return JSONPrefix + value.Raw // as spelled: no number is rounded
	}
}

// onlyMember returns nothing for a repeated name: readers disagree on which one counts.
func onlyMember(object gjson.Result, name string) gjson.Result {
	if !object.IsObject() {
		return gjson.Result{}
	}
	var member gjson.Result
	found := 0
	object.ForEach(func(key, value gjson.Result) bool {
		if key.Str == name {
			member = value
			found++
		}
		return true
	})
	if found != 1 {
		return gjson.Result{}
	}
	return member
}

// stringID returns the text that a JSON string stands for.
func stringID(literal string) string {
	text := literal[1 : len(literal)-1]
	if strings.Contains(text, `\`) {
		// Decoding turns every lone surrogate and invalid byte into U+FFFD.
		if json.Unmarshal([]byte(literal), &text) != nil || strings.ContainsRune(text, utf8.RuneError) {
			return JSONPrefix + literal
		}
	}
	switch {
	case strings.TrimSpace(text) == "":
		return ""
	case strings.HasPrefix(text, JSONPrefix):
		return JSONPrefix + literal
	default:
		return text
	}
}
