package identify_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/identify"
	"github.com/seenlog/seenlog/internal/testing/changetest"
)

// log is a topic of one partition.
type log struct {
	records []eventid.Record
	reads   int
	fault   error // for the next read
	said    bytes.Buffer
}

func (l *log) Latest(ctx context.Context, offsets int64, visit identify.Visit) error {
	end := int64(len(l.records))
	return l.Between(ctx, 0, max(end-offsets, 0), end, visit)
}

func (l *log) Between(_ context.Context, _ int32, from, to int64, visit identify.Visit) error {
	l.reads++
	if fault := l.fault; fault != nil {
		l.fault = nil
		return fault
	}
	for _, record := range l.records[from:to] {
		if !visit(record) {
			break
		}
	}
	return nil
}

func (l *log) start(opts identify.Options) *identify.Partition {
	return identify.NewTopic(opts).Partition(0, l, zerolog.New(&l.said))
}

// read returns the verdicts of a new reader from an offset on, up to any error.
func (l *log) read(t *testing.T, opts identify.Options, from int) (verdicts []identify.Verdict, err error) {
	p := l.start(opts)
	for i := from; i < len(l.records); i++ {
		verdict, err := p.Identify(t.Context(), int64(i), l.records[i])
		if err != nil {
			return verdicts, err
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, nil
}

func event(header, id, value string) eventid.Record {
	return eventid.Record{Key: []byte(id), Value: []byte(value), Headers: []eventid.RecordHeader{{Key: header, Value: []byte(id)}}}
}

func times(n int, record eventid.Record) []eventid.Record {
	return slices.Repeat([]eventid.Record{record}, n)
}

func named(parts ...eventid.Part) identify.Options {
	return identify.Options{Rule: eventid.Rule{Parts: parts}}
}

func TestAnIDThatNoRecordHasStopsTheReaderBeforeAnyPasses(t *testing.T) {
	byHeader, other, right := named(eventid.FromHeader("order_id")), event("trace", "1", "v"), event("order_id", "1", "v")
	optional, setAside := byHeader, byHeader
	byPosition, misspelt := identify.Options{DefaultHeader: identify.IfMisspelt}, event("eventId", "1", "v")
	optional.Rule.Optional, setAside.Required, setAside.SetsAside = true, true, true
	for name, test := range map[string]struct {
		opts    identify.Options
		records []eventid.Record
		from    int
		want    string
	}{
		"none has it":                {byHeader, times(100, other), 0, `no header "order_id"; found "trace"`},
		"after a restart":            {byHeader, times(100, other), 99, `found "trace"`},
		"all would be set aside":     {setAside, times(100, other), 0, `found "trace"`},
		"one has all but the name":   {byHeader, times(1, event("orderId", "1", "v")), 0, `perhaps "orderId"`},
		"none is JSON":               {identify.Options{Rule: eventid.Debezium()}, times(100, other), 0, `its headers are ["trace"]`},
		"too few to tell":            {byHeader, times(99, other), 0, ""},
		"only later records have it": {byHeader, append(times(5000, other), right), 0, ""},
		"a restart in a mixed topic": {byHeader, append(times(1, right), times(5000, other)...), 1, ""},
		"tombstones":                 {byHeader, times(500, eventid.Record{Key: []byte("k")}), 0, ""},
		"placeholders":               {byHeader, times(500, event("order_id", "null", "v")), 0, ""},
		"no name was given":          {identify.Options{}, times(100, other), 0, "--id-field"},
		"the default is required":    {identify.Options{Required: true, SetsAside: true}, times(500, misspelt), 0, ""},
		"positions may be meant":     {byPosition, times(500, other), 0, ""},
		"the default is misspelt":    {byPosition, times(1, misspelt), 0, `perhaps "eventId"`},
		"only some misspell it":      {byPosition, append(times(500, misspelt), event(eventid.Header, "1", "v")), 0, ""},
		"nothing is dropped":         {identify.Options{DefaultHeader: identify.Unchecked}, times(500, misspelt), 0, ""},
		"a name is always checked":   {identify.Options{Rule: byHeader.Rule, DefaultHeader: identify.Unchecked}, times(100, other), 0, `found "trace"`},
		"it is optional":             {optional, times(500, other), 0, ""},
	} {
		l := &log{records: test.records}
		verdicts, err := l.read(t, test.opts, test.from)
		stopped := errors.Is(err, identify.ErrNoID) && len(verdicts) == 0 && strings.Contains(err.Error(), test.want)
		if test.want == "" && err != nil || test.want != "" && !stopped || l.reads > 3 {
			t.Errorf("%s: %d passed, with %d reads: %v", name, len(verdicts), l.reads, err)
		}
	}
}

func TestATopicThatFillsSlowlyStopsAtItsHundredthRecord(t *testing.T) {
	l := &log{}
	p := l.start(named(eventid.FromHeader("id")))
	for offset := range int64(101) {
		l.records = append(l.records, event("trace", "1", "v"))
		if _, err := p.Identify(t.Context(), offset, l.records[offset]); (err != nil) != (offset >= 99) {
			t.Fatalf("offset %d: %v", offset, err)
		}
	}
}

func TestARestartAtAnyOffsetGivesTheSameIDs(t *testing.T) {
	f, opts := changetest.Format{MySQL: true}, identify.Options{Rule: eventid.Debezium(), Required: true}
	first, later := changetest.Reinserted(3)
	insert, remove := changetest.Change{Op: "c", Key: "x", After: "a", Position: 99}, changetest.Change{Op: "d", Key: "x", Before: "a", Position: 99}
	l := &log{records: f.Send(1, slices.Concat(first, later, []changetest.Change{insert, remove, insert})...)}
	short := len(l.records)
	for i := range 1100 { // the transaction is longer than the first look back
		l.records = append(l.records, f.Send(1, changetest.Change{Op: "c", Key: fmt.Sprint("y", i), After: "a", Position: 99})...)
	}
	l.records = append(l.records, f.Send(1, remove)...)
	want, _ := l.read(t, opts, 0)
	for from := range l.records {
		if from > short && from < len(l.records)-2 {
			continue
		}
		p := l.start(opts)
		l.fault = errors.New("the broker is away")
		got, err := p.Identify(t.Context(), int64(from), l.records[from])
		if err != nil {
			got, err = p.Identify(t.Context(), int64(from), l.records[from])
		}
		if got != want[from] || got.ID == "" || err != nil {
			t.Errorf("offset %d gives %q, %v; want %q", from, got, err, want[from])
		}
	}
}

func TestATombstoneFindsADeleteThatWasLeftOut(t *testing.T) {
	first, later := changetest.Reinserted(10)
	l, opts := &log{records: changetest.Format{}.Send(1, append(first, later...)...)}, identify.Options{Rule: eventid.Debezium()}
	want, _ := l.read(t, opts, 0)
	p := l.start(opts)
	for i, record := range l.records {
		if bytes.Contains(record.Value, []byte(`"op":"d"`)) {
			continue
		}
		if got, err := p.Identify(t.Context(), int64(i), record); got != want[i] {
			t.Errorf("offset %d gives %q, %v", i, got, err)
		}
	}
}

func TestATombstoneIsNotRefusedForAnIDThatItCannotHave(t *testing.T) {
	l := &log{records: times(1, eventid.Record{Key: []byte("k")})}
	verdicts, err := l.read(t, identify.Options{Rule: eventid.Debezium(), Required: true}, 0)
	if !slices.Equal(verdicts, []identify.Verdict{{}}) || err != nil || l.said.Len() > 0 {
		t.Errorf("got %v, %v, %s", verdicts, err, &l.said)
	}
}

func TestOneIDOnDifferentPayloadsIsToldOfOnce(t *testing.T) {
	for payload, want := range map[string]int{
		`{"order":%d}`:                       1,
		`{"n":"x15000000%02d"}`:              1,
		"\x00\x01%d":                         1,
		`{"n":1,"at":17900000000%02d}`:       0,
		`{"n":1,"at":17900000%02d.25}`:       0,
		`{"at":"2026-03-01T09:00:00.%dZ"}`:   0,
		`sent Sun, 01 Mar 2026 09:00:%02d Z`: 0,
	} {
		l := &log{}
		for i := range 50 {
			l.records = append(l.records, event(eventid.Header, "constant", fmt.Sprintf(payload, i)))
			for j := range 100 {
				l.records = append(l.records, event(eventid.Header, fmt.Sprint(i, "-", j), "v"))
			}
		}
		_, err := l.read(t, identify.Options{}, 0)
		if got := strings.Count(l.said.String(), `"id":"constant"`); got != want || err != nil {
			t.Errorf("%q is told of %d times: %v", payload, got, err)
		}
	}
}

func TestAKeyAloneRefusesUpdatesAndTombstones(t *testing.T) {
	l := &log{records: []eventid.Record{
		event("h", "k", "a at 09:00:00"), event("h", "k", "a at 09:00:00"), event("h", "k", "a at 10:30:00"), {Key: []byte("j")},
	}}
	opts := named(eventid.FromKey())
	for _, accepted := range []bool{false, true} {
		opts.Rule.FirstPerKey = accepted
		for from := range l.records {
			verdicts, _ := l.read(t, opts, from)
			for i, verdict := range verdicts {
				if errors.Is(verdict.Refusal, identify.ErrKeyReused) != (!accepted && from+i >= 2) {
					t.Errorf("accepted %t: offset %d, read from %d, gives %v", accepted, from+i, from, verdict)
				}
			}
		}
	}
}

func TestOnlyWhatIsReportedLeavesOutTimestamps(t *testing.T) {
	p := new(log).start(identify.Options{})
	for value, want := range map[string]string{
		`{"a":"2026-03-01 09:00:00.5+01","b":1790000000000,"c":17900000000}`: `{"a":"T+01","b":T,"c":17900000000}`,
		"2026-03-01 5551234567 09:00":                                        "2026-03-01 5551234567 09:00",
		"1790000000":                                                         "T",
	} {
		if got := p.Comparable([]byte(value)); string(got) != want {
			t.Errorf("%s gives %s", value, got)
		}
		if got := p.Payload([]byte(value)); string(got) != value {
			t.Errorf("%s is digested as %s", value, got)
		}
	}
}

func TestOnlyTheIDIsAllocated(t *testing.T) {
	p, ctx, offset := new(log).start(identify.Options{}), t.Context(), int64(0)
	value, headers := []byte(`{"at":1790000000}`), []eventid.RecordHeader{{Key: eventid.Header, Value: []byte("order-17")}}
	var converted identify.Headers[eventid.RecordHeader]
	allocations := testing.AllocsPerRun(100, func() {
		record := eventid.Record{Value: value, Headers: converted.Of(headers)}
		if verdict, err := p.Identify(ctx, offset, record); verdict.ID != "order-17" {
			t.Fatal(verdict, err)
		}
		offset++
	})
	if allocations > 1 {
		t.Errorf("%v allocations for a record", allocations)
	}
}
