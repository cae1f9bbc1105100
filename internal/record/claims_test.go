package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"
)

func relayMessage(value []byte) *Message { return &Message{Header: RelayHeader(), Value: value} }

// relayValues are what testdata/relay-v2.json holds, by name.
func relayValues() map[string]any {
	a, b := FingerprintOf("a"), FingerprintOf("b")
	gone := Range{Run: 3, From: 10, To: 200}
	place := Place{Topic: "in", Partition: 1}
	stream := Stream{
		Place: place, TopicID: "source", TargetID: "target", Reach: 900, Runs: []Run{{5, 4}, {7, 2}}, FormerRuns: []uint32{1},
		Progress: Progress{Position{5, 1}, &Pending{Position{6, 1}, 1000, 1, 77}}, CheckTo: 8, SkipTo: 9, Refused: new(int64(6)), Abandoned: []Range{gone},
		Lost: LostLog{1_800_000_000_001, 70},
	}
	settings := Settings{
		1, "g", []string{"in"}, "out", "target", 2, "claims", 8, `header "event_id"`, 604800000,
		map[string]Since{"in": {1_800_000_000_000, 2}}, true, "ids-leftovers", TTLHistory{1000, 604800000, 1_800_000_000_002},
	}
	open := Open{"member", "seenlog-g-name", []Place{place}}
	return map[string]any{
		"claims": &Claims{Session: 300, Round: 2, List: []RelayClaim{{a, 1, 1000, false, 0}, {b, 1, 1003, false, 0}, {a, 2, 0, true, 0}, {b, 3, 5, false, ClaimDigest([]byte("v"))}}},
		"checkpoint": &Checkpoint{To: 500, Losers: []Losers{{490, []int32{0, 2}}, {499, []int32{300}}}, ShardState: ShardState{
			Expiry: 1_800_000_000, Sessions: map[uint32]int64{1: 300, 2: 300, 9: 7}, Abandoned: map[Range]uint32{gone: 1_800_000_100},
		}},
		"seeds":                Seeds{Seen: 1_800_000_000, IDs: []Fingerprint{a, b}},
		"seeds with digests":   Seeds{Seen: 1_800_000_000, IDs: []Fingerprint{a, b}, Digests: []uint32{300, 0}},
		"removals":             Removals{b},
		"expiry":               Expiry(1_800_000_000),
		"abandonment":          &Abandonment{Session: 300, Ranges: []Range{gone}},
		"verdict":              &Verdict{Session: 300, Round: 2, Shard: 7, Losses: []Loss{{1, 0, false}, {200, 3600, true}}},
		"winner":               Winner{Seen: 1_800_000_000, Run: 2, Offset: 1000},
		"winner with a digest": Winner{Seen: 1_800_000_000, Run: 3, Offset: 5, Digest: 77},
		"settings":             Entry{Settings: &settings, Floors: map[int32]int64{0: 4}},
		"open":                 Entry{Open: &open},
		"note": Entry{Note: &Note{
			Session: 300, Starts: []Stream{stream}, Moves: map[int]Progress{0: stream.Progress}, Reaches: map[int]int64{0: 9}, Refused: map[int]int64{0: 6}, Close: true,
		}},
		"snapshot": Entry{Snapshot: &Snapshot{
			To: 301, Settings: settings, Runs: 4, Floors: map[int32]int64{0: 4}, Streams: []Stream{stream},
			Sessions: map[int64]OpenSession{300: {open, 4, []string{"seenlog-g-other"}}},
		}},
	}
}

// goldenRelay has a journal's entry as text, and any other value in hexadecimal.
type goldenRelay struct{ Name, Value string }

func TestRelayVersion2(t *testing.T) {
	if got := hex.EncodeToString(RelayHeader()); got != "ff023cf38ea1" {
		t.Errorf("the header is %s", got)
	}
	values := relayValues()
	for _, g := range readGoldens[goldenRelay](t, "relay-v2.json") {
		stored := []byte(g.Value)
		if !strings.HasPrefix(g.Value, "{") {
			stored = unhex(t, &g.Value)
		}
		var read any
		var written []byte
		var err error
		switch want := values[g.Name].(type) {
		case Entry:
			read, err = DecodeEntry(relayMessage(stored))
			written = want.Value()
		case *Verdict:
			var verdict Verdict
			verdict, err = DecodeVerdict(relayMessage(stored))
			read, written = &verdict, want.Value()
		case Winner:
			read, err = DecodeWinner(stored)
			written = want.Append(nil)
		case Change:
			read, err = DecodeChange(relayMessage(stored))
			written = want.Value()
		}
		if err != nil || !reflect.DeepEqual(read, values[g.Name]) || !bytes.Equal(written, stored) {
			t.Errorf("%s: read %+v, %v, and wrote %q", g.Name, read, err, written)
		}
		if err := Decode(relayMessage(stored)).Err; !errors.Is(err, ErrChangelog) {
			t.Errorf("%s: a repository takes it with %v", g.Name, err)
		}
		delete(values, g.Name)
	}
	if len(values) > 0 {
		t.Errorf("no golden record for %v", values)
	}
}

func TestFingerprintIsACutSHA256(t *testing.T) {
	if id := FingerprintOf("abc"); hex.EncodeToString(id[:]) != "ba7816bf8f01cfea414140de5dae2223" || ShardOf(&id, 1000) != 0x8f01cfea%1000 {
		t.Errorf("got %x", id)
	}
}

func TestDecodeChangeRejects(t *testing.T) {
	claims := relayValues()["claims"].(Change).Value()
	for want, m := range map[string]*Message{
		ErrNotChangelog.Error(): message([]byte("a"), []byte("add"), nil),
		ErrOldChangelog.Error(): message(nil, nil, Label{Group: "g", Source: "in"}.Header()),
		"checksum":              message(nil, claims, RelayHeader()[:5]),
		"upgrade seenlog":       message(nil, claims, seal([]byte{changelogMark, relayVersion + 1})),
		errMalformed.Error():    relayMessage(claims[:len(claims)-1]),
	} {
		if _, err := DecodeChange(m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecodeChange(f *testing.F) {
	for _, value := range relayValues() {
		if change, ok := value.(Change); ok {
			f.Add(change.Value())
		}
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		_, _ = DecodeVerdict(relayMessage(value))
		change, err := DecodeChange(relayMessage(value))
		if err != nil {
			return
		}
		if again, err := DecodeChange(relayMessage(change.Value())); err != nil || !bytes.Equal(again.Value(), change.Value()) {
			t.Errorf("%+v came back as %+v, %v", change, again, err)
		}
	})
}
