package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

// readGoldens reads a file of stored state, which is never regenerated.
func readGoldens[T any](tb testing.TB, name string) (goldens []T) {
	file, err := os.ReadFile("testdata/" + name)
	if err = errors.Join(err, json.Unmarshal(file, &goldens)); err != nil || len(goldens) == 0 {
		tb.Fatalf("nothing in %s: %v", name, err)
	}
	return goldens
}

type goldenChangelog struct {
	Name, Header, Value string
	Label               Label
}

func TestChangelogVersion1(t *testing.T) {
	for _, g := range readGoldens[goldenChangelog](t, "changelog-v1.json") {
		m := message(nil, unhex(t, &g.Value), unhex(t, &g.Header))
		label, ids, err := DecodeChangelog(m)
		var value []byte
		for _, id := range ids {
			value = append(value, id[:]...)
		}
		if err != nil || label != g.Label || !bytes.Equal(value, m.Value) || !bytes.Equal(g.Label.Header(), m.Header) {
			t.Errorf("%s: read %+v, %x, %v, and wrote %x", g.Name, label, ids, err, g.Label.Header())
		}
		if err := Decode(m).Err; !errors.Is(err, ErrChangelog) || !errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s: a repository takes it with %v", g.Name, err)
		}
	}
}

func TestDecodeChangelogRejects(t *testing.T) {
	header := Label{Group: "g", Source: "in"}.Header()
	for want, m := range map[string]*Message{
		"not a changelog's":  message([]byte("a"), []byte("add"), nil),
		"checksum":           message(nil, nil, header[:len(header)-1]),
		"upgrade seenlog":    message(nil, nil, seal([]byte{changelogMark, changelogVersion + 1})),
		errMalformed.Error(): message(nil, make([]byte, FingerprintSize+1), header),
	} {
		if _, _, err := DecodeChangelog(m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecodeChangelog(f *testing.F) {
	for _, g := range readGoldens[goldenChangelog](f, "changelog-v1.json") {
		body, _ := unseal(unhex(f, &g.Header))
		f.Add(body, unhex(f, &g.Value))
	}
	f.Fuzz(func(t *testing.T, header, value []byte) {
		label, ids, err := DecodeChangelog(message(nil, value, seal(slices.Clone(header))))
		if err != nil {
			return
		}
		if again, _, err := DecodeChangelog(message(nil, nil, label.Header())); err != nil || again != label || len(ids)*FingerprintSize != len(value) {
			t.Errorf("%+v became %+v, %v", label, again, err)
		}
	})
}

func TestRouteVersion1(t *testing.T) {
	for _, g := range readGoldens[struct {
		Header, Fingerprint  string
		Partition, ShardOf12 int32
		Timestamp            int64
	}](t, "route-v1.json") {
		header, want := unhex(t, &g.Header), Route{[FingerprintSize]byte(unhex(t, &g.Fingerprint)), g.Partition, g.Timestamp}
		if got, err := DecodeRoute(header); err != nil || got != want || !bytes.Equal(want.Header(), header) || want.Shard(12) != g.ShardOf12 {
			t.Errorf("%s: read %+v, %v, and wrote %x for shard %d", g.Header, got, err, want.Header(), want.Shard(12))
		}
	}
}

func TestDecodeRouteRejects(t *testing.T) {
	for _, header := range [][]byte{nil, {routeVersion}, {routeVersion + 1}, make([]byte, routeSize), Route{Partition: -1}.Header(), append(Route{}.Header(), 0)} {
		if route, err := DecodeRoute(header); err == nil {
			t.Errorf("%x was read as %+v", header, route)
		}
	}
}
