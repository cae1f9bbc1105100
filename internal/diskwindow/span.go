package diskwindow

import (
	"cmp"
	"slices"
	"time"
)

const (
	spansPerTTL = 8
	minSpan     = time.Second

	// maxTableIDs bounds a merge's time, and its extra disk and memory.
	maxTableIDs = 32 << 20
	// minGrowth is by how much a merge must outgrow its largest input, so that
	// a fingerprint is rewritten seldom. Four tables of about one size qualify.
	minGrowth = 3.5
)

// An extent says how many fingerprints were added, and between which times, in
// Unix milliseconds.
type extent struct {
	IDs    int   `json:"ids"`
	Oldest int64 `json:"oldest"`
	Newest int64 `json:"newest"`
}

func (e extent) union(other extent) extent {
	if e.IDs == 0 {
		return other
	}
	if other.IDs == 0 {
		return e
	}
	return extent{e.IDs + other.IDs, min(e.Oldest, other.Oldest), max(e.Newest, other.Newest)}
}

// A retention is a TTL. It cuts time into spans, which no table crosses.
type retention time.Duration

func (r retention) span(at int64) int64 {
	return at / max(time.Duration(r)/spansPerTTL, minSpan).Milliseconds()
}

func (r retention) expired(e extent, now time.Time) bool {
	return e.IDs > 0 && e.Newest < now.Add(-time.Duration(r)).UnixMilli()
}

func (r retention) pickExpired(tables []*table, now time.Time) (expired []*table) {
	for _, t := range tables {
		if r.expired(t.extent, now) {
			expired = append(expired, t)
		}
	}
	return expired
}

// pickMerge returns tables that are worth merging, or none. It merges those of
// the current span by size, and those of any other as far as they fit.
func (r retention) pickMerge(tables []*table, current int64) []*table {
	tables = slices.SortedFunc(slices.Values(tables), func(a, b *table) int {
		return cmp.Or(cmp.Compare(r.span(a.Newest), r.span(b.Newest)), cmp.Compare(a.IDs, b.IDs))
	})
	for len(tables) > 0 {
		span := r.span(tables[0].Newest)
		var n, ids, picked int
		for ; n < len(tables) && r.span(tables[n].Newest) == span; n++ {
			ids += tables[n].IDs
			if ids <= maxTableIDs && (span != current || float64(ids) > minGrowth*float64(tables[n].IDs)) {
				picked = n + 1
			}
		}
		if picked > 1 {
			return tables[:picked]
		}
		tables = tables[n:]
	}
	return nil
}
