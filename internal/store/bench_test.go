//go:build unix

package store

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/testing/expect"
)

var (
	benchIDs    = flag.Int("ids", 1_000_000, "IDs that BenchmarkWindow holds")
	benchShards = flag.Int("shards", 4, "its shards")
	benchBatch  = flag.Int("batch", 5000, "its IDs a call")
)

// BenchmarkWindow restores a store with IDs, each with a value of 8 bytes, spread over the TTL, reopens it,
// and then probes and adds as the relay does, until a fifth of the window has
// been replaced. A tenth of the probes are repeats, from all over the window.
// It reports CPU time, background work included. Run it with -benchtime 1x.
func BenchmarkWindow(b *testing.B) {
	for b.Loop() {
		w := workload{b: b, perShard: *benchIDs / *benchShards, rand: rand.New(rand.NewPCG(1, 2))}
		cfg := Config{Dir: b.TempDir(), Tag: "tag", TTL: ttl}
		w.open(cfg)
		b.ReportMetric(w.run(w.perShard, false), "restore-ns/ID")
		expect.NoError(b, w.store.Close())

		start := cpuTime(b)
		w.open(cfg)
		b.ReportMetric((cpuTime(b)-start).Seconds()*1000, "open-ms")

		b.ReportMetric(w.run(w.perShard*6/5, true), "relay-ns/probe")
		stats := w.store.Stats()
		b.ReportMetric(float64(stats.Bytes)/float64(stats.IDs), "disk-B/ID")
		b.ReportMetric(float64(len(w.shards[0].tables())), "tables/shard")
		b.ReportMetric(float64(peakResident(b))/(1<<20), "peak-MiB")
		expect.NoError(b, w.store.Close())
	}
}

type workload struct {
	b               *testing.B
	rand            *rand.Rand
	store           *Store
	shards          []*Shard
	perShard, added int
}

func (w *workload) open(cfg Config) {
	store, first := open(w.b, cfg)
	w.store, w.shards = store, []*Shard{first}
	for p := 1; p < *benchShards; p++ {
		s, err := store.Shard(int32(p))
		expect.NoError(w.b, err)
		w.shards = append(w.shards, s)
	}
}

// run adds to each shard up to the given number, and returns the nanoseconds of
// CPU for each fingerprint of its batches.
func (w *workload) run(until int, probe bool) float64 {
	fps, seen := make([]Fingerprint, *benchBatch), make([]bool, *benchBatch)
	var batch Batch
	var value [8]byte
	fresh := len(fps)
	if probe {
		fresh -= len(fps) / 10
	}
	start, handled := cpuTime(w.b), 0
	for ; w.added < until; w.added += fresh {
		now := epoch.Add(ttl / time.Duration(w.perShard) * time.Duration(w.added))
		for p, s := range w.shards {
			for i := range fps {
				n := w.added + i
				if i >= fresh {
					n = w.added - 1 - w.rand.IntN(w.perShard-len(fps))
				}
				fps[i] = cheapFingerprint(p, n)
			}
			if probe {
				expect.NoError(w.b, s.seen(fps, seen))
				for i := range seen {
					if seen[i] != (i >= fresh) {
						w.b.Fatalf("probe %d: seen is %v", i, seen[i])
					}
				}
			}
			batch.Reset()
			for _, fp := range fps[:fresh] {
				batch.Put(fp, value[:])
			}
			expect.NoError(w.b, s.Write(&batch, now, int64(w.added+fresh)))
			expect.NoError(w.b, s.Expire(now))
			handled += len(fps)
		}
	}
	for _, s := range w.shards {
		s.settle()
	}
	return float64(cpuTime(w.b)-start) / float64(handled)
}

// cheapFingerprint is two rounds of SplitMix64: SHA-256 would outweigh the store.
func cheapFingerprint(partition, n int) (fp Fingerprint) {
	for i := range 2 {
		x := uint64(partition<<48+2*n+i) * 0x9e3779b97f4a7c15
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		binary.LittleEndian.PutUint64(fp[8*i:], x^x>>31)
	}
	return fp
}

func usage(b *testing.B) (u syscall.Rusage) {
	expect.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return u
}

func cpuTime(b *testing.B) time.Duration {
	u := usage(b)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

func peakResident(b *testing.B) int64 {
	if runtime.GOOS == "darwin" {
		return usage(b).Maxrss
	}
	return usage(b).Maxrss << 10
}
