package backup

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/seenlog/seenlog/internal/lines"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/repository"
)

func inputOf(text string) []lines.Input {
	return []lines.Input{{Name: "test", Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}}
}

func decodeAll(text, scope string) (entries []entry, err error) {
	err = readInputs(inputOf(text), scope, admitAll, func(e entry) error {
		if e.hasID() {
			e.export = nil
			entries = append(entries, e)
		}
		return nil
	})
	return entries, err
}

// golden returns a file that every release must go on reading, and what it holds.
func golden(t *testing.T) (string, []entry) {
	t.Helper()
	text, err := os.ReadFile("testdata/export-v1.jsonl")
	expect.NoError(t, err)
	entries := []entry{
		{stored: "größe <1>"},
		{stored: record.Scoped("mail", "\x00\xff")},
		{stored: record.Scoped("\xfe", "\uFFFD")},
		{stored: record.Scoped("", record.Scoped("a", "b"))},
		{stored: "seenlog-sha256:00"},
		{stored: "\x00seenlog:1:a#00"},
		{stored: "paid", attachment: record.Attachment{Digest: record.Digest{1, 2, 3}, HasResult: true, Result: "ok"}},
		{stored: "empty", attachment: record.Attachment{HasResult: true}},
		{stored: "large", attachment: record.Attachment{TooLarge: 300_000}},
		{stored: "read", attachment: record.Attachment{Origin: record.Origin{Group: "billing", Topic: "orders", Partition: 2, Offset: 17}}},
	}
	for i := range entries {
		entries[i].added = time.Date(2026, 3, 1, 9, 0, 0, 123e6, time.UTC)
	}
	return string(text), entries
}

func TestGoldenFileIsWritten(t *testing.T) {
	want, entries := golden(t)
	var got strings.Builder
	file := newEncoder(&got)
	expect.NoError(t, file.begin(firstLine{Version: repositoryVersion, Topic: "seen", Exported: time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)}))
	for _, e := range entries {
		expect.NoError(t, file.write(e))
	}
	if expect.NoError(t, file.end()); got.String() != want {
		t.Errorf("got\n%s", &got)
	}
}

func TestGoldenFileIsReadHoweverItWasSaved(t *testing.T) {
	text, want := golden(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	expect.NoError(t, err)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprint(zipper, text)
	expect.NoError(t, zipper.Close())
	for name, saved := range map[string]string{
		"as written": text, "BOM": "\uFEFF" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": utf16, "gzip": zipped.String(),
		"no last newline": strings.TrimSpace(text), "blank lines": strings.ReplaceAll(text, "\n", " \n\n"),
	} {
		if got, err := decodeAll(saved, ""); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if got, err := decodeAll(text+text, ""); err != nil || !slices.Equal(got, slices.Concat(want, want)) {
		t.Errorf("two joined: got %+v, %v", got, err)
	}
}

func TestAnExportThatLacksAnyPartIsNoticed(t *testing.T) {
	text, want := golden(t)
	for end := range len(text) - len("\n") {
		got, err := decodeAll(text[:end], "")
		if _, bad := errors.AsType[*lines.Error](err); !bad || !slices.Equal(got, want[:len(got)]) {
			t.Fatalf("cut at %d: got %+v, %v", end, got, err)
		}
	}
	all := slices.Collect(strings.Lines(text))
	for i := range all {
		if _, err := decodeAll(strings.Join(slices.Concat(all[:i], all[i+1:]), ""), ""); err == nil {
			t.Errorf("line %d was not missed", i+1)
		}
	}
	if _, err := decodeAll(all[0]+all[1]+text, ""); !errors.Is(err, errCutShort) {
		t.Errorf("a whole export after a short one: got %v", err)
	}
}

func TestLinesMadeByHand(t *testing.T) {
	long := strings.Repeat("x", record.MaxIDLength+1)
	for _, c := range []struct{ line, into, want string }{
		{`{"id":"a"}`, "", "a"},
		{`{"id" : " a ", "scope" : null, "added" : "2026-03-01T09:00:00.123456+01:00"}`, "", " a "},
		{`{"id":"a"}`, "mail", record.Scoped("mail", "a")},
		{`{"id":"a","scope":"mail"}`, "mail", record.Scoped("mail", "a")},
		{`{"id_base64":"AAAA\nAQ=="}`, "", "\x00\x00\x00\x01"},
		{`{"id":"` + long + `"}`, "", repository.FitID(long)},
		{`{"id":"` + long[1:] + `"}`, "mail", record.Scoped("mail", long[1:])},
	} {
		if got, err := decodeAll(c.line, c.into); err != nil || len(got) != 1 || got[0].stored != c.want {
			t.Errorf("%.80s: got %+.80v, %v", c.line, got, err)
		}
	}
}

func TestTimesAsOtherStoresWriteThem(t *testing.T) {
	want := time.Date(2026, 3, 1, 9, 0, 0, 5e8, time.UTC)
	for _, added := range []string{
		"2026-03-01T09:00:00.5Z", "2026-03-01 09:00:00.500Z", "2026-03-01 14:30:00.5+05:30", "2026-03-01T14:30:00.5+0530", "2026-03-01 01:00:00.5-08",
	} {
		if got, err := decodeAll(`{"id":"a","added":"`+added+`"}`, ""); err != nil || !got[0].added.Equal(want) {
			t.Errorf("%s: got %+v, %v", added, got, err)
		}
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		`order-17`:                          `jq -Rc`,
		`[{"id":"a"}]`:                      `jq -c .[]`,
		`{`:                                 `"jq -c ."`,
		`{"id":"a"}{"id":"b"}`:              "not JSON",
		`{}`:                                "no ID",
		`{"id":""}`:                         "no ID",
		`{"id":42}`:                         `"json:42"`,
		`{"id":true}`:                       "must be a string",
		`{"id":"a","scpoe":"b"}`:            `unknown field "scpoe"`,
		`{"id":"a","id_base64":"YQ=="}`:     "give one",
		`{"id":"a","stored_base64":"YQ=="}`: "give one",
		`{"id_base64":"*"}`:                 "base64",
		`{"id":"\ud800"}`:                   "id_base64",
		"{\"id\":\"gr\xf6\xdfe\"}":          "UTF-8",
		`{"id":"a","scope":"other"}`:        `its scope is "other"`,
		`{"stored_base64":"AHNlZW5sb2cvbGVhc2U="}`:              "its scope is",
		`{"id":"a","added":"2026-03-01 09:00:00"}`:              `but "2026-03-01 09:00:00"`,
		`{"id":"a","result_too_large":3.0}`:                     "whole number",
		`# a comment`:                                           `"# a comment" is not a JSON object; remove`,
		`{"id":"a","added":1772355600}`:                         "with its zone",
		`{"id":"a","digest_base64":"YQ=="}`:                     "16 bytes",
		`{"id":"a","result_too_large":-1}`:                      "result_too_large",
		`{"id":"a","origin":{"group":"g"}}`:                     "origin",
		`{"seenlog_export":3,"novel":true}`:                     "upgrade seenlog",
		`{"seenlog_export":"x"}`:                                "not a version",
		`{"id":"a","scope":"` + strings.Repeat("s", 256) + `"}`: "up to 255 bytes",
	} {
		got, err := decodeAll("{\"id\":\"good\"}\n\n"+line+"\n", "mail")
		if message := fmt.Sprint(err); len(got) != 1 || !strings.HasPrefix(message, "test, line 3: ") || !strings.Contains(message, want) {
			t.Errorf("%s: got %d entries and %v, want %q", line, len(got), err, want)
		}
	}
	if _, err := decodeAll(`{"stored_base64":"AHNlZW5sb2cvbGVhc2U="}`, ""); !errors.Is(err, record.ErrInvalidID) {
		t.Errorf("a reserved key: got %v", err)
	}
}
