package diskwindow

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/cockroachdb/pebble/v2/vfs/vfstest"
	"golang.org/x/sync/errgroup"
)

// Large enough for merges of several steps, and filters of several chunks.
func TestShardKeepsFingerprintsThroughMergesAndRestart(t *testing.T) {
	t.Parallel()
	const n = 200_000
	cfg := Config{Dir: t.TempDir(), Tag: "tag", TTL: ttl, memtableIDs: 40_000}
	f, s := open(t, cfg)
	held := ids(0, n)
	for batch := range slices.Chunk(held, 2500) {
		at := epoch
		if s.Next()*2500 >= n*9/10 {
			at = at.Add(ttl)
		}
		check(t, s.Add(batch, at, s.Next()+1))
		expect(t, s, sample(batch, 100), true)
	}
	s.settle()
	if tables := len(s.tables()); tables != 2 {
		t.Errorf("%d tables, want one for each span", tables)
	}
	check(t, f.Close())

	f, s = open(t, cfg)
	expect(t, s, sample(held, 40), true)
	expect(t, s, ids(n, n+5000), false)
	if stats := f.Stats(); s.Next() != n/2500 || stats.IDs != n || !stats.Oldest.Equal(epoch) || stats.Bytes < 18*n || stats.Bytes > 19*n {
		t.Errorf("next is %d, stats are %+v", s.Next(), stats)
	}
}

// These share a page and their filter bits, so only a full comparison tells them apart.
func TestShardTellsNearlyEqualFingerprintsApart(t *testing.T) {
	t.Parallel()
	var held, absent []Fingerprint
	for n := range 1000 {
		held = append(held, Fingerprint{5: byte(n >> 8), 6: byte(n)})
		absent = append(absent, Fingerprint{5: byte(n >> 8), 6: byte(n), 15: 64})
	}
	cfg := config(vfs.NewMem())
	f, s := open(t, cfg)
	check(t, s.Add(slices.Concat(held, held), epoch, 1))
	for range 2 {
		expect(t, s, sample(held, 7), true)
		expect(t, s, sample(absent, 7), false)
		if n := f.Stats().IDs; n != 1000 {
			t.Errorf("holds %d IDs", n)
		}
		check(t, f.Close())
		f, s = open(t, cfg)
	}
}

func TestShardIsSeenWhileItFlushesMergesAndExpires(t *testing.T) {
	t.Parallel()
	const batches, size = 120, 3
	cfg := config(vfs.NewMem())
	cfg.memtableIDs, cfg.flushAfter = 3*size, time.Millisecond
	f, s := open(t, cfg)
	all := ids(0, (batches+1)*size)
	// The first half expires while the second is added, and never the second.
	clock := func(n int64) time.Time { return epoch.Add(time.Duration(n) * 2 * ttl / batches) }
	var group errgroup.Group
	var done atomic.Bool
	group.Go(func() (err error) {
		defer done.Store(true)
		for n := int64(0); n < batches && err == nil; n++ {
			err = s.Add(all[n*size:][:size], clock(n), n+1)
		}
		return err
	})
	group.Go(func() (err error) {
		for err == nil && !done.Load() {
			err = s.Expire(clock(s.Next()))
			f.Stats()
		}
		return err
	})
	for !done.Load() {
		next := s.Next()
		expect(t, s, all[min(next, batches/2)*size:next*size], true)
		expect(t, s, all[batches*size:], false)
	}
	check(t, group.Wait())
}

func TestShardFlushesAtLightLoad(t *testing.T) {
	t.Parallel()
	disk := vfs.NewCrashableMem()
	cfg := config(disk)
	cfg.flushAfter = time.Millisecond
	_, s := open(t, cfg)
	for i, fps := range [][]Fingerprint{ids(0, 1), nil} {
		check(t, s.Add(fps, epoch, int64(i+1)))
		eventually(t, "the add survives a power loss", func() bool {
			f, survivor := open(t, config(disk.CrashClone(vfs.CrashCloneCfg{})))
			defer f.Close()
			return survivor.Next() == s.Next()
		})
	}
}

func TestOpeningReadsNoPagesAndKeepsNoFileOpen(t *testing.T) {
	t.Parallel()
	disk := vfs.NewMem()
	f, s := open(t, config(disk))
	check(t, s.Add(ids(0, 5000), epoch, 1))
	check(t, f.Close())

	tracked, listOpen := vfstest.WithOpenFileTracking(disk)
	var pageReads atomic.Int64
	_, s = open(t, config(intercept(tracked, func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt && op.Offset < 5000*fingerprintSize {
			pageReads.Add(1)
		}
		return nil
	})))
	if n := pageReads.Load(); n > 0 {
		t.Errorf("opening read %d pages", n)
	}
	expect(t, s, ids(5000, 55000), false)
	if n := pageReads.Load(); n == 0 || n > 100 {
		t.Errorf("50,000 absent fingerprints read %d pages, want about 0.13 %%", n)
	}
	var left strings.Builder
	if listOpen(&left); left.Len() > 0 {
		t.Error(left.String())
	}
}

func TestExpiryKeepsAnIDForTheTTLAndAtMostASpanMore(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"in memory", "on disk", "closed"} {
		t.Run(state, func(t *testing.T) {
			f, s := open(t, config(vfs.NewMem()))
			last := epoch.Add(ttl/spansPerTTL - time.Microsecond)
			check(t, s.Add(ids(0, 500), epoch, 1))
			check(t, s.Add(ids(500, 1000), last, 2))
			expire := func(now time.Time) {
				var err error
				if state != "in memory" {
					check(t, s.Close())
					if state == "closed" {
						check(t, f.Expire(now))
					}
					s, err = f.Shard(0)
					check(t, err)
				}
				if state != "closed" {
					check(t, f.Expire(now.Add(ttl))) // leaves an open shard alone
					check(t, s.Expire(now))
				}
			}
			expire(last.Add(ttl))
			expect(t, s, ids(500, 1000), true)
			expire(epoch.Add(ttl + ttl/spansPerTTL))
			expect(t, s, ids(0, 1000), false)
			if stats := f.Stats(); s.Next() != 2 || stats.IDs != 0 || !stats.Oldest.IsZero() || stats.Bytes > 200 {
				t.Errorf("next is %d, stats are %+v", s.Next(), stats)
			}
		})
	}
}

func TestClosedShardRefusesWork(t *testing.T) {
	t.Parallel()
	f, s := open(t, config(vfs.NewMem()))
	check(t, f.Close())
	check(t, s.Close())
	_, err := f.Shard(1)
	for i, err := range []error{err, f.Expire(epoch), s.Add(ids(0, 1), epoch, 1), s.Seen(nil, nil), s.Expire(epoch), s.Reset()} {
		if !errors.Is(err, errClosed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}
