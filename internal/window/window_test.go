package window

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

type listed struct {
	key Key
	Entry
}

// Keys crowd into a few buckets and share tags, so that overflows and false matches are the rule.
func TestWindowMatchesAList(t *testing.T) {
	const seeds, partitions = 60, 5
	t.Logf("seeds 0 to %d", seeds-1)
	for seed := range uint64(seeds) {
		rng := rand.New(rand.NewPCG(seed, 0))
		capacity := 1 + rng.IntN(120)
		w, list := New(capacity, 0), []listed(nil)
		for step := range Stamp(2000) {
			n := rng.Uint64N(uint64(2 * capacity))
			key, partition := Key{High: n % 3 << 30, Low: ^(n%2<<62 | n)}, rng.Int32N(partitions)
			i := slices.IndexFunc(list, func(l listed) bool { return l.key == key })
			if e, found := w.Peek(key); found != (i >= 0) || found && e != list[i].Entry {
				t.Fatalf("seed %d, step %d: found %v, %+v", seed, step, found, e)
			}
			without := slices.DeleteFunc(slices.Clone(list), func(l listed) bool { return l.key == key })
			switch choice := rng.IntN(400); {
			case choice == 0:
				w.ClearAll()
				list = nil
			case choice < 6:
				w.Clear(partition)
				list = slices.DeleteFunc(list, func(l listed) bool { return l.Partition == partition })
			case choice < 40:
				w.Remove(key)
				list = without
			case choice < 120:
				if w.Touch(key, 0) {
					list = slices.Concat(without, list[i:i+1])
				}
			default:
				victim, evicted := w.Put(key, Entry{step, partition})
				list = slices.Concat(without, []listed{{key, Entry{step, partition}}})
				if evicted != (len(list) > capacity) || evicted && victim != list[0].key {
					t.Fatalf("seed %d, step %d: evicted %v, %v", seed, step, evicted, victim)
				}
				list = list[max(0, len(list)-capacity):]
			}
			if !slices.EqualFunc(slices.Collect(w.Keys), list, func(key Key, l listed) bool { return key == l.key }) || w.Len() != len(list) {
				t.Fatalf("seed %d, step %d: the order differs, or the length of %d", seed, step, w.Len())
			}
		}
	}
}

func fill(w *Window, rng *rand.Rand, ids int, partitions int32) {
	for range ids {
		w.Put(Key{rng.Uint64(), rng.Uint64()}, Entry{1, rng.Int32N(partitions)})
	}
}

// An add between the clears keeps the window from being emptied in one stroke.
func TestClearsOfManyPartitionsShareOnePass(t *testing.T) {
	const capacity, partitions = 10_000, 64
	w, rng := New(capacity, 0), rand.New(rand.NewPCG(1, 0))
	fill(w, rng, capacity, partitions)
	passes := 1
	add := func() {
		before := w.cohorts.sweep
		if fill(w, rng, 1, 1); w.cohorts.sweep < before {
			passes++
		}
	}
	for p := range int32(partitions) {
		w.Clear(p)
		add()
	}
	for w.Len() < capacity {
		add()
	}
	if passes > 2 || w.Evictions != 0 {
		t.Errorf("%d passes over the table, and %d evictions", passes, w.Evictions)
	}
}

func TestCohortNumbersAreUsedAgain(t *testing.T) {
	w, rng := New(2*maxCohorts, 0), rand.New(rand.NewPCG(1, 0))
	w.Put(Key{}, Entry{7, 1})
	for range maxCohorts + 10 {
		fill(w, rng, 1, 1)
		w.Clear(0)
	}
	if e, found := w.Peek(Key{}); !found || e != (Entry{7, 1}) || w.Len() != 1 || len(w.cohorts.all) > maxCohorts {
		t.Errorf("found %v, %+v among %d IDs and %d cohorts", found, e, w.Len(), len(w.cohorts.all))
	}
}

func TestBytesCountsTheArrays(t *testing.T) {
	if unsafe.Sizeof(node{}) != nodeBytes || unsafe.Sizeof(bucket{}) != bucketBytes {
		t.Error("the sizes are not those that Bytes goes by")
	}
}

func BenchmarkClear(b *testing.B) {
	const capacity = 3_000_000
	for _, partitions := range []int32{1, 8, 64} {
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			w, rng := New(capacity, 0), rand.New(rand.NewPCG(1, 0))
			for b.Loop() {
				b.StopTimer()
				fill(w, rng, capacity, partitions)
				b.StartTimer()
				for p := range partitions {
					w.Clear(p)
				}
			}
		})
	}
}
