package diskwindow

import (
	"slices"
	"testing"
)

// Large enough for merges of several steps, and filters of several chunks.
func TestShardKeepsFingerprintsThroughMergesAndRestart(t *testing.T) {
	t.Parallel()
	const n = 200_000
	cfg := Config{Dir: t.TempDir(), Tag: "tag", TTL: ttl, memtableIDs: 10_000}
	f, s := open(t, cfg)
	held := ids(0, n)
	for batch := range slices.Chunk(held, 2500) {
		check(t, s.Add(batch, epoch, s.Next()+1))
		expect(t, s, batch, true)
	}
	s.settle()
	if tables := len(s.tables()); tables > 8 {
		t.Errorf("%d tables are left of 19", tables)
	}
	check(t, f.Close())

	f, s = open(t, cfg)
	expect(t, s, held, true)
	expect(t, s, ids(n, 2*n), false)
	if stats := f.Stats(); s.Next() != n/2500 || stats.IDs != n || !stats.Oldest.Equal(epoch) || stats.Bytes < 18*n || stats.Bytes > 19*n {
		t.Errorf("next is %d, stats are %+v", s.Next(), stats)
	}
}
