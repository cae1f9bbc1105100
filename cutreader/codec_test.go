//go:build cgo

package cutreader_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/cutreader"
)

// The test vector that krabka publishes, under Apache-2.0.
const (
	vectorKey   = "00000002000a6f72646572732d6375740000000000000007"
	vectorValue = "0000000001918435bd00000001918435bd2a000000000100066f72646572730000000200000000000000000000040000000001000000000000080000000000"
)

func vectorCut() cutreader.Cut {
	return cutreader.Cut{
		Group: "orders-cut", Epoch: 7, Status: cutreader.Complete,
		TriggeredAt: time.UnixMilli(1724500000000).UTC(), CompletedAt: time.UnixMilli(1724500000042).UTC(),
		Topics: []cutreader.TopicOffsets{{Name: "orders", Partitions: []cutreader.PartitionOffset{
			{Partition: 0, Offset: 1024}, {Partition: 1, Offset: 2048},
		}}},
	}
}

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// patched returns the bytes of text with those from a position on overwritten.
func patched(t testing.TB, text string, at int, with string) []byte {
	t.Helper()
	data := unhex(t, text)
	copy(data[at:], unhex(t, with))
	return data
}

func TestVector(t *testing.T) {
	key, value, err := cutreader.Encode(vectorCut())
	if err != nil || hex.EncodeToString(key) != vectorKey || hex.EncodeToString(value) != vectorValue {
		t.Errorf("Encode = %x, %x, %v", key, value, err)
	}
	cut, kind, err := cutreader.Decode(unhex(t, vectorKey), unhex(t, vectorValue))
	if err != nil || kind != cutreader.KindCut || !reflect.DeepEqual(cut, vectorCut()) {
		t.Errorf("Decode = %+v, %v, %v", cut, kind, err)
	}
}

func TestPartialCutOnTheWire(t *testing.T) {
	want := cutreader.Cut{
		Group: "orders-cut", Epoch: 7, Status: cutreader.Partial,
		TriggeredAt: time.UnixMilli(1).UTC(), CompletedAt: time.UnixMilli(2).UTC(),
		Missing: []cutreader.MissingPartition{{Topic: "t", Partition: 3}},
	}
	value := "0000" + "0000000000000001" + "0000000000000002" + "01" + "00000000" + "00000001" + "000174" + "00000003"
	if cut, _, err := cutreader.Decode(unhex(t, vectorKey), unhex(t, value)); err != nil || !reflect.DeepEqual(cut, want) {
		t.Errorf("Decode = %+v, %v", cut, err)
	}
}

func TestDecodeTellsKindsApart(t *testing.T) {
	for name, key := range map[string][]byte{
		"null key":        nil,
		"group":           patched(t, vectorKey, 2, "0000"),
		"injection start": patched(t, vectorKey, 2, "0001"),
		"unknown kind":    unhex(t, "00000003"),
	} {
		if _, kind, err := cutreader.Decode(key, []byte("anything")); kind != cutreader.KindOther || err != nil {
			t.Errorf("%s: Decode = %v, %v", name, kind, err)
		}
	}
	cut, kind, err := cutreader.Decode(unhex(t, vectorKey), nil)
	if err != nil || kind != cutreader.KindWithdrawal || cut.Group != "orders-cut" || cut.Epoch != 7 {
		t.Errorf("null value: Decode = %+v, %v, %v", cut, kind, err)
	}
}

func TestDecodeNamesTheFault(t *testing.T) {
	key, value := unhex(t, vectorKey), unhex(t, vectorValue)
	tests := []struct {
		key, value []byte
		want       string
	}{
		{patched(t, vectorKey, 0, "0001"), value, "key: version 1"},
		{patched(t, vectorKey, 0, "00010000"), value, "key: version 1"},
		{patched(t, vectorKey, 4, "ffff"), value, "group has length -1"},
		{patched(t, vectorKey, 4, "0013"), value, "group has length 19"},
		{patched(t, vectorKey, 6, "ff"), value, "group is not UTF-8"},
		{unhex(t, vectorKey+"00"), nil, "key: 1 bytes are left over"},
		{key, patched(t, vectorValue, 0, "ffff"), "epoch 7: version -1"},
		{key, patched(t, vectorValue, 18, "02"), "status 2"},
		{key, patched(t, vectorValue, 18, "ff"), "status -1"},
		{key, patched(t, vectorValue, 19, "ffffffff"), "topics has length -1"},
		{key, patched(t, vectorValue, 19, "7fffffff"), "topics has length 2147483647"},
		{key, patched(t, vectorValue, 23, "7fff"), "topic has length 32767"},
		{key, patched(t, vectorValue, 31, "00000003"), "partitions has length 3"},
		{key, patched(t, vectorValue, 35, "ffffffff"), "partition -1"},
		{key, patched(t, vectorValue, 39, "ffffffffffffffff"), "offset -1"},
		{key, patched(t, vectorValue, 59, "00000001"), "missing has length 1"},
		{key, patched(t, vectorValue, 59, "80000000"), "missing has length -2147483648"},
		{key, unhex(t, vectorValue+"00"), "1 bytes are left over"},
	}
	for _, test := range tests {
		_, _, err := cutreader.Decode(test.key, test.value)
		if !errors.Is(err, cutreader.ErrMalformed) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

// The shortest prefixes are the empty key and the empty value, which are not null.
func TestEveryTruncationIsMalformed(t *testing.T) {
	key, value := unhex(t, vectorKey), unhex(t, vectorValue)
	for n := range key {
		if _, _, err := cutreader.Decode(key[:n], value); !errors.Is(err, cutreader.ErrMalformed) {
			t.Errorf("%d bytes of the key: %v", n, err)
		}
	}
	for n := range value {
		if _, _, err := cutreader.Decode(key, value[:n]); !errors.Is(err, cutreader.ErrMalformed) {
			t.Errorf("%d bytes of the value: %v", n, err)
		}
	}
}

func TestALengthCannotAllocateMoreThanTheRecordHolds(t *testing.T) {
	key, junk := unhex(t, vectorKey), bytes.Repeat([]byte{0xff}, 1<<20)
	for name, head := range map[string][]byte{
		"more topics than fit":         patched(t, vectorValue, 19, "7fffffff")[:23],
		"as many topics as fit":        patched(t, vectorValue, 19, "0002aaaa")[:23],
		"more partitions than fit":     patched(t, vectorValue, 31, "7fffffff")[:35],
		"as many missing ones as fit":  patched(t, vectorValue, 59, "0002aaaa"),
		"more missing ones than would": patched(t, vectorValue, 59, "7fffffff"),
	} {
		value := slices.Concat(head, junk)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := cutreader.Decode(key, value)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > uint64(len(value)) {
			t.Errorf("%s: allocated %d bytes for a record of %d: %v", name, allocated, len(value), err)
		}
	}
}

func TestEncodeRefusesWhatCannotBeReadBack(t *testing.T) {
	longest := strings.Repeat("x", math.MaxInt16)
	if _, _, err := cutreader.Encode(cutreader.Cut{Group: longest}); err != nil {
		t.Errorf("the longest group: %v", err)
	}
	for name, spoil := range map[string]func(*cutreader.Cut){
		"long group":         func(c *cutreader.Cut) { c.Group = longest + "x" },
		"long topic":         func(c *cutreader.Cut) { c.Topics[0].Name = longest + "x" },
		"long missing topic": func(c *cutreader.Cut) { c.Missing = []cutreader.MissingPartition{{Topic: longest + "x"}} },
		"not UTF-8":          func(c *cutreader.Cut) { c.Group = "\xff" },
		"status":             func(c *cutreader.Cut) { c.Status = 2 },
		"negative offset":    func(c *cutreader.Cut) { c.Topics[0].Partitions[1].Offset = -1 },
	} {
		cut := vectorCut()
		spoil(&cut)
		if key, value, err := cutreader.Encode(cut); !errors.Is(err, cutreader.ErrMalformed) || key != nil || value != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnyCutSurvivesARoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := cutreader.Cut{
			Group: rapid.String().Draw(t, "group"), Epoch: rapid.Int64().Draw(t, "epoch"),
			TriggeredAt: time.UnixMilli(rapid.Int64().Draw(t, "triggered")).UTC(),
			CompletedAt: time.UnixMilli(rapid.Int64().Draw(t, "completed")).UTC(),
			Status:      cutreader.Status(rapid.Int8Range(0, 1).Draw(t, "status")),
		}
		for _, name := range rapid.SliceOf(rapid.String()).Draw(t, "topics") {
			topic := cutreader.TopicOffsets{Name: name}
			for partition, offset := range rapid.SliceOf(rapid.Int64Min(0)).Draw(t, "offsets") {
				topic.Partitions = append(topic.Partitions, cutreader.PartitionOffset{Partition: int32(partition), Offset: offset})
			}
			want.Topics = append(want.Topics, topic)
		}
		for partition, name := range rapid.SliceOf(rapid.String()).Draw(t, "missing") {
			want.Missing = append(want.Missing, cutreader.MissingPartition{Topic: name, Partition: int32(partition)})
		}
		key, value, err := cutreader.Encode(want)
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := cutreader.Decode(key, value)
		clear(key)
		clear(value)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v, want %+v", got, err, want)
		}
	})
}

// Decode either refuses a record or gives a cut that encodes to the very same bytes.
func FuzzDecode(f *testing.F) {
	f.Add(unhex(f, vectorKey), unhex(f, vectorValue))
	f.Add(unhex(f, vectorKey), append(patched(f, vectorValue, 59, "00000001"), unhex(f, "00017400000003")...))
	f.Add(patched(f, vectorKey, 2, "0001"), []byte{})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		cut, kind, err := cutreader.Decode(key, value)
		if err != nil && !errors.Is(err, cutreader.ErrMalformed) {
			t.Fatalf("untyped error: %v", err)
		}
		if kind == cutreader.KindOther {
			return
		}
		gotKey, gotValue, err := cutreader.Encode(cut)
		if err != nil || !bytes.Equal(gotKey, key) || kind == cutreader.KindCut && !bytes.Equal(gotValue, value) {
			t.Fatalf("%x %x came back as %x %x: %v", key, value, gotKey, gotValue, err)
		}
	})
}
