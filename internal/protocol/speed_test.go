package protocol

import (
	"fmt"
	"testing"
)

// These measure the core alone, for tuning. The comparisons are in bench/.

func benchmarkCore(b *testing.B, handle func(s script, ids []string)) {
	const capacity, batch = 100_000, 1000
	ids := make([]string, 4*capacity)
	for i := range ids {
		ids[i] = fmt.Sprintf("%036d", i)
	}
	s := newScript(Config{Capacity: capacity, Packed: true})
	for from := 0; b.Loop(); from = (from + batch) % len(ids) {
		handle(s, ids[from:from+batch])
		s.Wakeups()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/ID")
}

func BenchmarkCoreAddBatch(b *testing.B) {
	benchmarkCore(b, func(s script, ids []string) { s.answers(ids...) })
}

func BenchmarkCoreDoBatch(b *testing.B) {
	benchmarkCore(b, func(s script, ids []string) {
		keys := s.cfg.Hasher.Keys(ids)
		j := s.StartBatch(ids, keys, make([]Outcome, len(ids)), Extras{}, 0)
		claim, _ := s.ClaimNext(j, 0)
		s.read(s.Flush(nil, 1<<20, 0)...)
		h := s.Collect(j, claim, 0, 0)
		for _, position := range h.positions {
			s.MarkDone(h, position)
		}
		s.EndWork(h, 0)
		s.read(s.Flush(nil, 1<<20, 0)...)
		s.EndSettlement(h)
		s.EndBatch(j)
	})
}
