//go:build cgo

package headers_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/headers"
)

const (
	absent    = "absent"
	malformed = "malformed"
)

func outcome(value any, ok bool, err error) string {
	switch {
	case errors.Is(err, headers.ErrMalformed) && !ok:
		return malformed
	case err != nil:
		return "unexpected: " + err.Error()
	case !ok:
		return absent
	}
	return fmt.Sprint(value)
}

// Each reader gets values from valid to just invalid. A null value is malformed for all of them.
func TestReaders(t *testing.T) {
	ones := strings.Repeat("\xff", 7)
	tests := map[string]struct {
		read   func(*headers.Set) string
		values map[string]string
	}{
		"vtp": {
			func(s *headers.Set) string {
				schema, ok, err := s.TransportProtocol()
				return outcome(string(schema), ok, err)
			},
			map[string]string{`{"type": "record"}`: `{"type": "record"}`, `{"type"`: malformed, "": malformed},
		},
		"lcs": {
			func(s *headers.Set) string { return outcome(s.LeaderCompleted()) },
			map[string]string{"\x00": "false", "\x01": "true", "\x02": malformed, "\xff": malformed, "": malformed, "\x01\x00": malformed},
		},
		"vpm": {
			func(s *headers.Set) string { return outcome(s.ViewPartitions()) },
			map[string]string{
				`{}`: "map[]", `{"a":[], "b":[0,2147483647]}`: "map[a:[] b:[0 2147483647]]",
				`{"a":[2147483648]}`: malformed, `{"a":[-1]}`: malformed, `{"a":[1.5]}`: malformed, `{"a":["1"]}`: malformed,
				`{"a":[null]}`: malformed, `{"a":null}`: malformed, `null`: malformed, `[]`: malformed, `{} x`: malformed, ``: malformed,
			},
		},
		"prc": {
			func(s *headers.Set) string { return outcome(s.RecordCount()) },
			map[string]string{
				"\x00\x00\x00\x00\x00\x00\x00\x00": "0", "\x00\x00\x00\x00\x00\x00\x01\x02": "258", "\x7f" + ones: "9223372036854775807",
				ones + "\xff": absent, ones + "\xfe": malformed, ones: malformed, ones + "\xff\xff": malformed,
			},
		},
		"EXECUTION_ID": {
			func(s *headers.Set) string { return outcome(s.ExecutionID()) },
			map[string]string{"\x00\x00\x00\x00\x00\x00\x01\x02": "258", ones + "\xff": "-1", ones: malformed, ones + "\xff\xff": malformed},
		},
	}
	for key, test := range tests {
		t.Run(key, func(t *testing.T) {
			var set headers.Set
			if got := test.read(&set); got != absent {
				t.Errorf("no header: %s", got)
			}
			set.Add(key, nil)
			if got := test.read(&set); got != malformed {
				t.Errorf("null: %s", got)
			}
			for value, want := range test.values {
				set.Add(key, []byte(value))
				if got := test.read(&set); got != want {
					t.Errorf("%q: got %s, want %s", value, got, want)
				}
			}
		})
	}
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		completed, id := rapid.Bool().Draw(t, "completed"), rapid.Int64().Draw(t, "id")
		count := rapid.Int64Range(0, math.MaxInt64).Draw(t, "count")
		views := rapid.MapOf(rapid.String(), rapid.SliceOf(rapid.Int32Min(0))).Draw(t, "views")

		var set headers.Set
		set.SetLeaderCompleted(completed)
		set.SetExecutionID(id)
		if err := errors.Join(set.SetRecordCount(count), set.SetViewPartitions(views)); err != nil {
			t.Fatal(err)
		}
		got := []string{outcome(set.LeaderCompleted()), outcome(set.ExecutionID()), outcome(set.RecordCount())}
		if want := strings.Fields(fmt.Sprint(completed, id, count)); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if got, ok, err := set.ViewPartitions(); !ok || !maps.EqualFunc(got, views, slices.Equal) {
			t.Fatalf("ViewPartitions = %v, %v, %v", got, ok, err)
		}
	})
}

func TestWritersAtTheirEdges(t *testing.T) {
	tests := []struct {
		write func(*headers.Set) error
		want  string
	}{
		{func(s *headers.Set) error { return s.SetRecordCount(headers.RecordCountUnavailable) }, "prc=" + strings.Repeat("\xff", 8)},
		{func(s *headers.Set) error { return s.SetRecordCount(-2) }, malformed},
		{func(s *headers.Set) error { return s.SetViewPartitions(nil) }, "vpm={}"},
		{func(s *headers.Set) error { return s.SetViewPartitions(map[string][]int32{"a": nil}) }, `vpm={"a":[]}`},
		{func(s *headers.Set) error { return s.SetViewPartitions(map[string][]int32{"a": {0, -1}}) }, malformed},
		{func(s *headers.Set) error { return s.SetViewPartitions(map[string][]int32{"\xff": {0}}) }, malformed},
		{func(s *headers.Set) error { return s.SetTransportProtocol([]byte(`{ }`)) }, "vtp={ }"},
		{func(s *headers.Set) error { return s.SetTransportProtocol([]byte(`{`)) }, malformed},
	}
	for i, test := range tests {
		var set headers.Set
		var got string
		if err := test.write(&set); err != nil {
			got = outcome(nil, false, err)
		}
		for key, value := range set.All() {
			got += key + "=" + string(value)
		}
		if got != test.want {
			t.Errorf("case %d: got %q, want %q", i, got, test.want)
		}
	}
}
