package deadletter

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// headersOf takes NAME=VALUE pairs, split by spaces.
func headersOf(text string) (all []header) {
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		all = append(all, header{name, []byte(value)})
	}
	return all
}

// Letters outlive releases, so these names and values must not change.
const (
	own          = "a=1 a=2 seenlog.origin=t:0:0 "
	place        = "seenlog.topic=orders seenlog.partition=2 seenlog.offset=17 "
	stamp        = "seenlog.timestamp=1772355600123 "
	firstRelease = own + "seenlog.error=no " + place + "seenlog.group=billing seenlog.id=\xff seenlog.tries=3 "
	conflict     = "seenlog.conflict=true"
)

func TestLettersAreWrittenAndRead(t *testing.T) {
	ofRelay := Failure{Source: Position{"orders", 2, 17}, Timestamp: time.UnixMilli(1772355600123), Group: "billing", Error: "no"}
	ofConsumer := ofRelay
	ofConsumer.ID, ofConsumer.Tries = "\xff", 3
	ofConflict := ofConsumer
	ofConflict.Conflict = true
	failedBefore := headersOf("seenlog.id=old " + own + "seenlog.tries=9 seenlog.topic=old " + conflict)

	for _, c := range []struct {
		failure    Failure
		whole, cut string
	}{
		{ofRelay, own + "seenlog.error=no " + place + "seenlog.group=billing " + stamp, own + place},
		{ofConsumer, firstRelease + stamp, own + place},
		{ofConflict, firstRelease + stamp + conflict, own + place + conflict},
	} {
		want := [3][]header{headersOf(c.whole), headersOf(c.cut), headersOf(own)}
		if got := Forms(failedBefore, c.failure); !reflect.DeepEqual(got, want) {
			t.Errorf("wrote %q\nwant  %q", got, want)
		}
		if got, rest := Parse(want[0]); got != c.failure || !reflect.DeepEqual(rest, want[2]) {
			t.Errorf("read %+v and %q, want %+v", got, rest, c.failure)
		}
	}
	ofConsumer.Timestamp = time.Time{}
	if got, _ := Parse(headersOf(firstRelease)); got != ofConsumer {
		t.Errorf("the first release's letter: read %+v", got)
	}
}

func TestWhatIsNoNumberIsUnknown(t *testing.T) {
	for _, bad := range []string{"", "x", "-1", "-7", "99999999999999999999"} {
		letter := strings.ReplaceAll("seenlog.partition=? seenlog.offset=? seenlog.tries=? seenlog.timestamp=?", "?", bad)
		if got, rest := Parse(headersOf(letter)); got != (Failure{Source: Position{Partition: -1, Offset: -1}}) || rest != nil {
			t.Errorf("%q: got %+v and %q", bad, got, rest)
		}
	}
}

func TestTextIsBoundedAndNoTimeStaysNone(t *testing.T) {
	long := "\xffx" + strings.Repeat("€", longestText)
	got, _ := Parse(Forms[header](nil, Failure{Error: long, Group: "x" + long})[0])
	for _, text := range []string{got.Error, got.Group} {
		if len(text) > longestText || len(text) <= longestText-utf8.UTFMax || !utf8.ValidString(text) {
			t.Errorf("got %d bytes: %q", len(text), text)
		}
	}
	if !got.Timestamp.IsZero() {
		t.Errorf("got %v", got.Timestamp)
	}
}
