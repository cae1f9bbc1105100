package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/seenlog/seenlog/internal/store/vfs"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(childVariable); dir != "" {
		addUntilKilled(dir)
	}
	goleak.VerifyTestMain(m)
}

const ttl = 8 * time.Hour

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// ids returns the fingerprints of the numbers in [from, to).
func ids(from, to int) (fps []Fingerprint) {
	for n := from; n < to; n++ {
		sum := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(n)))
		fps = append(fps, Fingerprint(sum[:]))
	}
	return fps
}

func config(fs vfs.FS) Config { return Config{Dir: "/state", Tag: "tag", TTL: ttl, FS: fs} }

// open opens a store and its shard 0.
func open(t testing.TB, cfg Config) (*Store, *Shard) {
	t.Helper()
	f, err := Open(cfg)
	expect.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	s, err := f.Shard(0)
	expect.NoError(t, err)
	return f, s
}

// settle waits for the flush and the merges that are under way.
func (s *Shard) settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.flushRuns || s.stopMerges != nil {
		s.idle.Wait()
	}
}

func expectHeld(t testing.TB, s *Shard, fps []Fingerprint, want bool) {
	t.Helper()
	seen := make([]bool, len(fps))
	for i := range seen {
		seen[i] = !want
	}
	expect.NoError(t, s.seen(fps, seen))
	for i := range seen {
		if seen[i] != want {
			t.Fatalf("fingerprint %d of %d: seen is %v", i, len(fps), seen[i])
		}
	}
}

var exhaustive = flag.Bool("exhaustive", false, "look up every fingerprint, where the tests take a sample")

// sample returns every nth fingerprint, as the race detector makes a page slow to read.
func sample(fps []Fingerprint, n int) (some []Fingerprint) {
	if *exhaustive {
		return fps
	}
	for i := 0; i < len(fps); i += n {
		some = append(some, fps[i])
	}
	return some
}

// add writes fingerprints without values.
func (s *Shard) add(fps []Fingerprint, at time.Time, next int64) error {
	var b Batch
	for _, fp := range fps {
		b.Put(fp, nil)
	}
	return s.Write(&b, at, next)
}

func (s *Shard) seen(fps []Fingerprint, seen []bool) error {
	clear(seen)
	return s.Get(fps, func(i int, _ []byte) { seen[i] = true })
}

// valueOf returns a value that tells n from its neighbours. Its sizes lie on both sides of what a page holds.
func valueOf(n int) []byte {
	return bytes.Repeat([]byte{byte(n)}, []int{0, 1, 7, maxInlineSize, maxInlineSize + 1, 300}[n%6])
}

// values returns what the shard holds of some fingerprints.
func values(t testing.TB, s *Shard, fps []Fingerprint) map[Fingerprint]string {
	t.Helper()
	held := map[Fingerprint]string{}
	expect.NoError(t, s.Get(fps, func(i int, value []byte) {
		if _, again := held[fps[i]]; again {
			t.Errorf("fingerprint %d was found twice", i)
		}
		held[fps[i]] = string(value)
	}))
	return held
}
