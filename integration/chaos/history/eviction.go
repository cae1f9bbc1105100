package history

import (
	"cmp"
	"slices"
	"sort"
)

// markCrowding gives each call the latest time after which enough other IDs may
// have been added or hit to fill a cache. The calls come in the order that they began.
func markCrowding(calls []*call, capacity int) {
	byEnd := slices.SortedFunc(slices.Values(calls), func(a, b *call) int { return cmp.Compare(a.effect.to, b.effect.to) })
	// recent has the last Add of each of the most recent IDs, the latest first.
	var recent []*call
	position := func(key uint32) int { return slices.IndexFunc(recent, func(c *call) bool { return c.key == key }) }
	for _, c := range byEnd {
		for ; len(calls) > 0 && calls[0].began <= c.effect.to; calls = calls[1:] {
			add := calls[0]
			if add.kind != Add {
				continue
			}
			if i := position(add.key); i >= 0 {
				if recent[i].effect.to >= add.effect.to {
					continue
				}
				recent = slices.Delete(recent, i, i+1)
			}
			i := sort.Search(len(recent), func(i int) bool { return recent[i].effect.to < add.effect.to })
			recent = slices.Insert(recent, i, add)
			recent = recent[:min(len(recent), capacity+1)]
		}
		last := capacity - 1
		if i := position(c.key); 0 <= i && i <= last {
			last++
		}
		if last < len(recent) {
			c.crowded = recent[last].effect.to
		}
	}
}
