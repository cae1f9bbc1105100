package eventid

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func idAt(path, document string) string {
	part, _ := FromJSON(path)
	id, _ := Rule{Parts: []Part{part}}.ID(Record{Value: []byte(document)})
	return id
}

func TestArrayIndexes(t *testing.T) {
	const webhook = `{"entry":[{"messages":[{"id":"m1"}, {"id":"m2"}]}, 7], "0":{"1":"name"}, "s":"text"}`
	for path, want := range map[string]string{
		"entry.0.messages.0.id": "m1", "entry.0.messages.1.id": "m2", "entry.1": "json:7", "0.1": "name",
		"entry.2": "", "entry.01": "", "entry.-1": "", "entry.#": "", "entry.1.0": "", "s.0": "",
	} {
		if got := idAt(path, webhook); got != want {
			t.Errorf("the ID at %s is %q, want %q", path, got, want)
		}
	}
}

func TestSplitPath(t *testing.T) {
	for path, want := range map[string][]string{
		"id": {"id"}, "a.b.c": {"a", "b", "c"}, `a\.b.c`: {"a.b", "c"}, `a\\.b`: {`a\`, "b"}, "größe.*": {"größe", "*"},
		"": nil, ".id": nil, "a..b": nil, "a.": nil,
	} {
		if got, err := splitPath(path); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("splitPath(%q) = %q, %v; want %q", path, got, err, want)
		}
	}
}

func TestIDOfValue(t *testing.T) {
	for value, want := range map[string]string{
		`"order-17"`:           "order-17",
		`"\u006frder\u002d17"`: "order-17",
		`"\ud83d\ude00"`:       "😀",
		`" a"`:                 " a",
		`"1"`:                  "1",
		`1`:                    "json:1",
		`1.0`:                  "json:1.0",
		`0`:                    "json:0",
		`9007199254740993`:     "json:9007199254740993",
		`1e999`:                "json:1e999",
		`false`:                "json:false",
		`{ "a": [1, "b c"] }`:  `json:{"a":[1,"b c"]}`,
		`"json:1"`:             `json:"json:1"`,
		`"\u006ason:1"`:        `json:"\u006ason:1"`,
		`"\ud800"`:             `json:"\ud800"`,
		"\"\xff\"":             "\xff",
		"\"\\n\xff\"":          "json:\"\\n\xff\"",
		`null`:                 "",
		`""`:                   "",
		`" \t"`:                "",
		`{ }`:                  "",
		`[]`:                   "",
	} {
		if got := idAt("id", ` {"id" : `+value+` , "x":1}`); got != want {
			t.Errorf("the ID of %s is %q, want %q", value, got, want)
		}
	}
}

func TestFindingTheField(t *testing.T) {
	for record, want := range map[string]string{
		`{"id":"no","a":{"id":"yes"}}`:                 "yes",
		`{"s":"\"a\":{","b":{"a":1},"a":{"id":"yes"}}`: "yes",
		`{"\u0061":{"i\u0064":"yes"}}`:                 "yes",
		`{"x":1,"x":2,"a":{"id":"yes"}}`:               "yes",
		`{"a":{"id":"1","id":"2"}}`:                    "",
		`{"a":{"id":"1"},"a":{"id":"2"}}`:              "",
		`{"a":{"ID":"no"}}`:                            "",
		`{"a.id":"no"}`:                                "",
		`{"a":"{\"id\":1}"}`:                           "",
		`{"a":[{"id":"no"}]}`:                          "",
		`[{"a":{"id":"no"}}]`:                          "",
		`"a"`:                                          "",
	} {
		if got := idAt("a.id", record); got != want {
			t.Errorf("the ID of %s is %q, want %q", record, got, want)
		}
	}
}

// The standard library's decoder is the judge: values that it tells apart never share an ID.
func FuzzDifferentValuesKeepDifferentIDs(f *testing.F) {
	for _, pair := range [][2]string{
		{`1`, `"1"`}, {`1`, `"json:1"`}, {`"json:1"`, `"json:\"json:1\""`}, {`"a"`, `"\u0061"`},
		{`9007199254740992`, `9007199254740993`}, {`[1, 2]`, `[1,2]`}, {`["a b"]`, `["ab"]`},
	} {
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if !json.Valid([]byte(a)) || !json.Valid([]byte(b)) {
			return
		}
		idA, idB := idAt("id", `{"id":`+a+`}`), idAt("id", `{"id":`+b+`}`)
		if idA != "" && idA == idB && canonical(t, a) != canonical(t, b) {
			t.Errorf("%s and %s share the ID %q", a, b, idA)
		}
	})
}

func canonical(t *testing.T, text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}
