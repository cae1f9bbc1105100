package record

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash/crc32"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// golden is one record of testdata/format-v1.json. That file is stored state: it
// is never regenerated, and every release must read it as written there.
type golden struct {
	Name               string
	Key, Value, Header *string // in hex; null where the record has none
	Action             string
	IDs                []string // in hex
	Writer, Seq, Claim uint64
	TermMs             int64
	HashPartitions     int32
}

func unhex(tb testing.TB, text *string) []byte {
	if text == nil {
		return nil
	}
	raw, err := hex.DecodeString(*text)
	if err != nil {
		tb.Fatal(err)
	}
	return append([]byte{}, raw...)
}

func message(key, value, header []byte) *Message {
	return &Message{Key: key, Value: value, Header: header}
}

func goldenRecords(tb testing.TB) (records []golden) {
	file, err := os.ReadFile("testdata/format-v1.json")
	if err = errors.Join(err, json.Unmarshal(file, &records)); err != nil || len(records) == 0 {
		tb.Fatalf("no golden records: %v", err)
	}
	return records
}

func TestFormatVersion1(t *testing.T) {
	for _, g := range goldenRecords(t) {
		t.Run(g.Name, func(t *testing.T) {
			stored := message(unhex(t, g.Key), unhex(t, g.Value), unhex(t, g.Header))
			got := Decode(stored)
			want := Record{
				Action: got.Action, Token: Token{g.Writer, g.Seq}, Claim: g.Claim,
				Term: time.Duration(g.TermMs) * time.Millisecond, HashPartitions: g.HashPartitions,
			}
			for _, id := range g.IDs {
				want.IDs = append(want.IDs, string(unhex(t, &id)))
			}
			if got.Action.String() != g.Action || !reflect.DeepEqual(got, want) {
				t.Fatalf("read %+v, want %s %+v", got, g.Action, want)
			}
			if g.Header == nil {
				return
			}
			if written, err := Encode(&want); err != nil || !reflect.DeepEqual(&written, stored) {
				t.Errorf("wrote %+v, %v", written, err)
			}
		})
	}
}

func TestAnyRecordReadsBackAsWritten(t *testing.T) {
	id := rapid.Custom(func(t *rapid.T) string {
		return string(rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "bytes"))
	})
	rapid.Check(t, func(t *rapid.T) {
		r := Record{
			Action:         Action(rapid.IntRange(int(Add), int(Marker)).Draw(t, "action")),
			Token:          Token{rapid.Uint64Min(1).Draw(t, "writer"), rapid.Uint64().Draw(t, "seq")},
			HashPartitions: rapid.Int32Min(1).Draw(t, "partitions"),
		}
		switch r.Action {
		case Claim, Renew, Release:
			r.Claim = rapid.Uint64().Draw(t, "claim")
			r.Term = time.Duration(rapid.IntRange(1, 30_000).Draw(t, "term")) * time.Millisecond
			fallthrough
		case Add:
			r.IDs = rapid.SliceOfN(id, 1, 5).Draw(t, "ids")
		case Remove:
			r.IDs = []string{id.Draw(t, "id")}
		}
		m, err := Encode(&r)
		if err != nil {
			t.Fatal(err)
		}
		if got := Decode(&m); !reflect.DeepEqual(got, r) {
			t.Fatalf("read %+v", got)
		}
	})
}

func checksummed(header []byte) []byte {
	return binary.BigEndian.AppendUint32(bytes.Clone(header), crc32.ChecksumIEEE(header))
}

func TestJustInvalidRecordsAreUnreadable(t *testing.T) {
	const writer = "\x00\x00\x00\x00\x00\x00\x00\x01"
	ours := func(key, value, header string) *Message {
		return message([]byte(key), []byte(value), checksummed([]byte(header)))
	}
	for name, m := range map[string]*Message{
		"empty key":           message([]byte{}, []byte("add"), nil),
		"long key":            message(bytes.Repeat([]byte("x"), MaxIDLength+1), []byte("add"), nil),
		"reserved key":        message([]byte(leaseKey), []byte("add"), nil),
		"empty value":         message([]byte("a"), []byte{}, nil),
		"empty header":        message([]byte("a"), []byte("add"), []byte{}),
		"bad checksum":        message([]byte("a"), []byte("add"), []byte("\x02\x00\x00\x00\x00")),
		"version 0":           ours("a", "add", "\x00\x01"+writer+"\x01\x01"),
		"unknown action":      ours(leaseKey, "remove", "\x01\x08"+writer+"\x01\x01\x00\x00"),
		"read-only action":    ours(leaseKey, "remove", "\x01\x80"+writer+"\x01\x01\x00\x00"),
		"writer 0":            ours("a", "add", "\x01\x01"+strings.Repeat("\x00", 8)+"\x01\x01"),
		"no partitions":       ours("a", "add", "\x01\x01"+writer+"\x01\x00"),
		"cut short":           ours("a", "add", "\x01\x01"+writer+"\x01"),
		"stray byte":          ours("a", "add", "\x01\x01"+writer+"\x01\x01\x00"),
		"value disagrees":     ours("a", "remove", "\x01\x01"+writer+"\x01\x01"),
		"term too long":       ours(leaseKey, "remove", "\x01\x04"+writer+"\x01\x01\x00\xb1\xea\x01\x01a"),
		"claim without term":  ours(leaseKey, "remove", "\x01\x04"+writer+"\x01\x01\x00\x00\x01a"),
		"ID past the end":     ours(packedPrefix+"1", "\x01a\x02b", "\x01\x01"+writer+"\x01\x01"),
		"empty ID in a list":  ours(packedPrefix+"1", "\x01a\x00", "\x01\x01"+writer+"\x01\x01"),
		"packed with no list": ours(packedPrefix+"1", "", "\x01\x01"+writer+"\x01\x01"),
	} {
		if r := Decode(m); r.Action != Unreadable || r.Err == nil || errors.Is(r.Err, ErrNewerFormat) {
			t.Errorf("%s: read %+v", name, r)
		}
	}
	if r := Decode(ours("a", "add", "\x02")); !errors.Is(r.Err, ErrNewerFormat) {
		t.Errorf("version 2: read %+v", r)
	}
}

// The fuzzer cannot guess a checksum, so it may ask for the right one.
func FuzzDecode(f *testing.F) {
	for _, g := range goldenRecords(f) {
		header := unhex(f, g.Header)
		f.Add(unhex(f, g.Key), unhex(f, g.Value), header[:max(0, len(header)-crc32.Size)], header != nil)
	}
	f.Fuzz(func(t *testing.T, key, value, header []byte, checksum bool) {
		if checksum {
			header = checksummed(header)
		} else if len(header) == 0 {
			header = nil
		}
		r := Decode(message(key, value, header))
		if (r.Action == Unreadable) != (r.Err != nil) {
			t.Fatalf("read %+v", r)
		}
		size := 0
		for _, id := range r.IDs {
			if size += len(id); CheckID(id) != nil {
				t.Fatalf("read the invalid ID %q", id)
			}
		}
		if input := len(key) + len(value) + len(header); size > input || cap(r.IDs) > input {
			t.Fatalf("%d bytes gave %d IDs of %d bytes", input, cap(r.IDs), size)
		}
		if r.Token.Writer == 0 {
			return
		}
		if m, err := Encode(&r); err != nil || !reflect.DeepEqual(Decode(&m), r) {
			t.Fatalf("%+v does not survive being written again: %v", r, err)
		}
	})
}

// The expected values are those in Apache Kafka's UtilsTest.
func TestMurmur2MatchesJava(t *testing.T) {
	for key, want := range map[string]int32{
		"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536,
		"a-little-bit-longer-string": -1486304829, "lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8": -58897971, "abc": 479470107,
	} {
		if got := int32(murmur2(key)); got != want {
			t.Errorf("murmur2(%q) = %d, want %d", key, got, want)
		}
	}
}
