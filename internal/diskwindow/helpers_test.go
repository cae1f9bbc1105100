package diskwindow

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.uber.org/goleak"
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

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open opens a folder and its shard 0.
func open(t testing.TB, cfg Config) (*Folder, *Shard) {
	t.Helper()
	f, err := Open(cfg)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	s, err := f.Shard(0)
	check(t, err)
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

func expect(t testing.TB, s *Shard, fps []Fingerprint, want bool) {
	t.Helper()
	seen := make([]bool, len(fps))
	for i := range seen {
		seen[i] = !want
	}
	check(t, s.Seen(fps, seen))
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

// intercept calls before ahead of each operation, which fails if that does.
func intercept(fs vfs.FS, before func(errorfs.Op) error) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(before))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
