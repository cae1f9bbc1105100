package protocol

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/seenlog/seenlog/internal/window"
)

// Keys crowd into few buckets, and come in numbers that make the table grow.
func TestTableMatchesMap(t *testing.T) {
	const seed = 1
	rng := rand.New(rand.NewPCG(seed, 0))
	var got table[int]
	want := map[window.Key]int{}
	for step := range 30_000 {
		key := window.Key{High: rng.Uint64N(4 * minBuckets), Low: rng.Uint64N(3)}
		old, present := want[key]
		if value := got.get(key); (value != nil) != present || present && *value != old {
			t.Fatalf("seed %d, step %d: get is wrong", seed, step)
		}
		if rng.IntN(3) == 0 {
			got.delete(key)
			delete(want, key)
			continue
		}
		value, added := got.ensure(key)
		if *value, want[key] = step, step; added == present {
			t.Fatalf("seed %d, step %d: added is %v", seed, step, added)
		}
	}
	visited := map[window.Key]int{}
	for key, value := range got.all {
		visited[key] = *value
		got.delete(key)
	}
	if !maps.Equal(visited, want) || got.len != 0 {
		t.Errorf("seed %d: visited %d of %d entries, and %d are left", seed, len(visited), len(want), got.len)
	}
}
