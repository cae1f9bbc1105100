package diskwindow

import (
	"slices"
	"sync"
)

// probesPerStep keeps the probes in the processor's cache from table to table.
const probesPerStep = 4096

// A lookup is the memory that markFromTables reuses.
type lookup struct {
	probes []probe
	passed []uint32
	reader tableReader
}

var lookups = sync.Pool{New: func() any { return new(lookup) }}

// markFromTables sets seen for the fingerprints that the tables hold. It skips
// those for which it is set already.
func markFromTables(d dir, tables []*table, fps []Fingerprint, seen []bool) error {
	if len(tables) == 0 {
		return nil
	}
	l := lookups.Get().(*lookup)
	defer lookups.Put(l)
	l.reader.dir = d
	defer l.reader.close()
	for step := range slices.Chunk(fps, probesPerStep) {
		if err := l.mark(tables, step, seen); err != nil {
			return err
		}
		seen = seen[len(step):]
	}
	return nil
}

func (l *lookup) mark(tables []*table, fps []Fingerprint, seen []bool) (err error) {
	l.probes = l.probes[:0]
	for i := range fps {
		if !seen[i] {
			l.probes = append(l.probes, probe{index: uint32(i)})
			l.probes[len(l.probes)-1].set(&fps[i])
		}
	}
	for _, t := range tables {
		l.passed = t.filter.pass(l.passed[:0], l.probes)
		for _, i := range l.passed {
			if !seen[i] {
				if seen[i], err = l.reader.holds(t, &fps[i]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
