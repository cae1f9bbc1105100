package store

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/store/vfs"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/memfs"
)

var seeds = flag.Int("seeds", 4, "runs of TestModel")

// TestModel compares a shard with the list of its puts and removals, through expiry, resets,
// restarts, and power losses before any file operation. The seed fixes the
// random choices, but not how the background work interleaves with them.
func TestModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := model{t: t, rand: rand.New(rand.NewPCG(seed, 0)), now: epoch}
			m.boot(memfs.New())
			for range 200 {
				m.step()
				m.verify()
			}
		})
	}
}

type model struct {
	t     *testing.T
	rand  *rand.Rand
	store *Store
	shard *Shard
	crash *atomic.Pointer[memfs.FS] // what a power loss has left

	now, expiredAt time.Time
	log            []batch       // an offset is an index
	all            []Fingerprint // that were ever written
	durable        int64
}

type batch struct {
	Batch
	at time.Time
}

// boot opens the disk, and chooses the operation before which the power fails.
func (m *model) boot(disk *memfs.FS) {
	var countdown atomic.Int64
	countdown.Store(1 + m.rand.Int64N(1000))
	loss := []*rand.Rand{nil, rand.New(rand.NewPCG(m.rand.Uint64(), 0))}[m.rand.IntN(2)]
	crash := new(atomic.Pointer[memfs.FS])
	cfg := config(vfs.Intercept(disk, func(op vfs.Op, _ string) error {
		if op >= vfs.Create && countdown.Add(-1) == 0 {
			crash.Store(disk.Crash(loss))
		}
		return nil
	}))
	cfg.memtableRecords = 20 + m.rand.IntN(100)
	cfg.Logger = zerolog.New(nil).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		m.t.Errorf("a crash must damage nothing: %s", message)
	}))
	m.crash = crash
	m.store, m.shard = open(m.t, cfg)
}

func (m *model) step() {
	m.now = m.now.Add(time.Duration(m.rand.Int64N(int64(ttl / 30))))
	durable := m.durable
	switch n := m.rand.IntN(100); {
	case n < 80:
		m.write(m.rand.IntN(20) * min(n, 1))
	case n < 94:
		m.expire()
	case n < 99:
		expect.NoError(m.t, m.shard.Close())
		m.expiredAt, durable = m.now, int64(len(m.log))
		expect.NoError(m.t, m.store.Expire(m.now))
		var err error
		m.shard, err = m.store.Shard(0)
		expect.NoError(m.t, err)
	default:
		expect.NoError(m.t, m.shard.Reset())
		m.durable, durable = 0, 0
		if m.crash.Load() == nil {
			m.log = nil
		}
	}
	if m.rand.IntN(2) == 0 {
		m.shard.settle()
	}
	if m.crash.Load() == nil {
		m.durable = durable
	}
	for disk := m.crash.Load(); disk != nil; disk = m.crash.Load() {
		expect.NoError(m.t, m.store.Close())
		m.boot(disk)
		next := m.shard.Next()
		if next < m.durable || next > int64(len(m.log)) {
			m.t.Fatalf("next is %d after a crash, want %d to %d", next, m.durable, len(m.log))
		}
		m.log = m.log[:next]
	}
}

// write puts new fingerprints, and replaces and removes recent ones.
func (m *model) write(size int) {
	b := batch{at: m.now.Add(-time.Duration(m.rand.Int64N(int64(ttl / 20))))}
	for range size {
		if len(m.all) == 0 || m.rand.IntN(3) == 0 {
			m.all = append(m.all, ids(len(m.all), len(m.all)+1)...)
		}
		fp := m.all[len(m.all)-1-m.rand.IntN(1+m.rand.IntN(min(len(m.all), 200)))]
		if m.rand.IntN(5) == 0 {
			b.Remove(fp)
		} else {
			b.Put(fp, valueOf(m.rand.IntN(256)))
		}
	}
	b.State = len(m.log) + 1
	m.log = append(m.log, b)
	expect.NoError(m.t, m.shard.Write(&b.Batch, b.at, int64(len(m.log))))
}

// replay returns the values that the log leaves, and when each was written.
func (m *model) replay() (map[Fingerprint]string, map[Fingerprint]time.Time) {
	held, written := map[Fingerprint]string{}, map[Fingerprint]time.Time{}
	for _, b := range m.log {
		for _, e := range b.entries {
			delete(held, e.fp)
			if !e.removes() {
				held[e.fp], written[e.fp] = string(b.value(&e)), b.at
			}
		}
	}
	return held, written
}

func (m *model) expire() {
	settled := m.rand.IntN(2) == 0
	if settled {
		m.shard.settle()
	}
	m.expiredAt = m.now
	expect.NoError(m.t, m.shard.Expire(m.now))
	_, written := m.replay()
	for fp := range values(m.t, m.shard, m.all) {
		if age := m.now.Sub(written[fp]); settled && age > ttl+ttl/spansPerTTL+ttl/20 {
			m.t.Fatalf("a value is held for %v", age)
		}
	}
}

func (m *model) verify() {
	var state int
	expect.NoError(m.t, m.shard.State(&state))
	if next := m.shard.Next(); next != int64(len(m.log)) || state != len(m.log) {
		m.t.Fatalf("next is %d and the state is %d, want %d", next, state, len(m.log))
	}
	want, written := m.replay()
	got := values(m.t, m.shard, m.all)
	for fp := range want {
		if _, held := got[fp]; !held && written[fp].Before(m.expiredAt.Add(-ttl)) {
			delete(want, fp)
		}
	}
	if !maps.Equal(got, want) {
		m.t.Fatalf("holds %d values, which are not the log's %d", len(got), len(want))
	}
}
