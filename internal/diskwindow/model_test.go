package diskwindow

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"
)

var seeds = flag.Int("seeds", 4, "runs of TestModel")

// TestModel compares a shard with the list of its adds, through expiry, resets,
// restarts, and power losses before any file operation. The seed fixes the
// random choices, but not how the background work interleaves with them.
func TestModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := model{t: t, rand: rand.New(rand.NewPCG(seed, 0)), now: epoch}
			m.boot(vfs.NewCrashableMem())
			for range 200 {
				m.step()
				m.verify()
			}
		})
	}
}

type model struct {
	t      *testing.T
	rand   *rand.Rand
	folder *Folder
	shard  *Shard
	crash  *atomic.Pointer[vfs.MemFS] // what a power loss has left

	now, expiredAt time.Time
	issued         int
	log            []batch       // an offset is an index
	lost           []Fingerprint // were in the log, before a crash or a reset
	durable        int64
}

type batch struct {
	fps []Fingerprint
	at  time.Time
}

// boot opens the disk, and chooses the operation before which the power fails.
func (m *model) boot(disk *vfs.MemFS) {
	var countdown atomic.Int64
	countdown.Store(1 + m.rand.Int64N(1000))
	loss := vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * m.rand.IntN(3), RNG: rand.New(rand.NewPCG(m.rand.Uint64(), 0))}
	crash := new(atomic.Pointer[vfs.MemFS])
	cfg := config(intercept(disk, func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && countdown.Add(-1) == 0 {
			crash.Store(disk.CrashClone(loss))
		}
		return nil
	}))
	cfg.memtableIDs = 20 + m.rand.IntN(100)
	cfg.Logger = zerolog.New(nil).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		m.t.Errorf("a crash must damage nothing: %s", message)
	}))
	m.crash = crash
	m.folder, m.shard = open(m.t, cfg)
}

func (m *model) step() {
	m.now = m.now.Add(time.Duration(m.rand.Int64N(int64(ttl / 30))))
	durable := m.durable
	switch n := m.rand.IntN(100); {
	case n < 80:
		size := m.rand.IntN(60) * min(n, 1)
		b := batch{ids(m.issued, m.issued+size), m.now.Add(-time.Duration(m.rand.Int64N(int64(ttl / 20))))}
		m.issued += size
		m.log = append(m.log, b)
		check(m.t, m.shard.Add(b.fps, b.at, int64(len(m.log))))
	case n < 94:
		m.expire()
	case n < 99:
		check(m.t, m.shard.Close())
		m.expiredAt, durable = m.now, int64(len(m.log))
		check(m.t, m.folder.Expire(m.now))
		var err error
		m.shard, err = m.folder.Shard(0)
		check(m.t, err)
	default:
		check(m.t, m.shard.Reset())
		m.durable, durable = 0, 0
		if m.crash.Load() == nil {
			m.truncate(0)
		}
	}
	if m.rand.IntN(2) == 0 {
		m.shard.settle()
	}
	if m.crash.Load() == nil {
		m.durable = durable
	}
	for disk := m.crash.Load(); disk != nil; disk = m.crash.Load() {
		check(m.t, m.folder.Close())
		m.boot(disk)
		next := m.shard.Next()
		if next < m.durable || next > int64(len(m.log)) {
			m.t.Fatalf("next is %d after a crash, want %d to %d", next, m.durable, len(m.log))
		}
		m.truncate(next)
	}
}

func (m *model) expire() {
	settled := m.rand.IntN(2) == 0
	if settled {
		m.shard.settle()
	}
	m.expiredAt = m.now
	check(m.t, m.shard.Expire(m.now))
	for _, b := range m.log {
		if settled && m.now.Sub(b.at) > ttl+ttl/spansPerTTL {
			expect(m.t, m.shard, sample(b.fps, 60), false)
		}
	}
}

func (m *model) truncate(next int64) {
	for _, b := range m.log[next:] {
		m.lost = append(m.lost, sample(b.fps, 60)...)
	}
	m.log = m.log[:next]
}

func (m *model) verify() {
	if next := m.shard.Next(); next != int64(len(m.log)) {
		m.t.Fatalf("next is %d, want %d", next, len(m.log))
	}
	var held []Fingerprint
	for _, b := range m.log {
		if !b.at.Before(m.expiredAt.Add(-ttl)) {
			held = append(held, sample(b.fps, 60)...)
		}
	}
	expect(m.t, m.shard, held, true)
	expect(m.t, m.shard, m.lost, false)
}
