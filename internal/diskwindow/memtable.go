package diskwindow

import (
	"encoding/binary"
	"math/bits"
)

// A memtable holds the fingerprints that are in no table yet.
type memtable struct {
	extent
	ids []byte // packed, in the order of arrival
	// slots is a hash table with linear probing, at most half full. A slot has
	// a hash in its upper half, and a position in ids, from 1, in its lower.
	slots []uint64
}

func hash(fp *Fingerprint) uint32 {
	const golden = 0x9e3779b97f4a7c15
	return uint32((binary.LittleEndian.Uint64(fp[:]) ^ binary.BigEndian.Uint64(fp[8:])) * golden >> 32)
}

// find returns the slot that holds fp, or else the empty one that would.
func (m *memtable) find(fp *Fingerprint) *uint64 {
	h, mask := hash(fp), uint32(len(m.slots)-1)
	for i := h; ; i++ {
		slot := &m.slots[i&mask]
		if *slot == 0 || uint32(*slot>>32) == h && Fingerprint(m.ids[int(uint32(*slot)-1)*fingerprintSize:]) == *fp {
			return slot
		}
	}
}

// mark sets seen for the fingerprints that m holds.
func (m *memtable) mark(fps []Fingerprint, seen []bool) {
	if m.IDs == 0 {
		return
	}
	for i := range fps {
		if *m.find(&fps[i]) != 0 {
			seen[i] = true
		}
	}
}

func (m *memtable) add(fps []Fingerprint, at int64) {
	if len(fps) == 0 {
		return
	}
	m.reserve(m.IDs + len(fps))
	m.extent = m.union(extent{len(fps), at, at})
	for i := range fps {
		if slot := m.find(&fps[i]); *slot == 0 {
			m.ids = append(m.ids, fps[i][:]...)
			*slot = uint64(hash(&fps[i]))<<32 | uint64(len(m.ids)/fingerprintSize)
		}
	}
	m.IDs = len(m.ids) / fingerprintSize // less the repeats
}

func (m *memtable) reserve(ids int) {
	if 2*ids <= len(m.slots) {
		return
	}
	old := m.slots
	m.slots = make([]uint64, 1<<bits.Len(uint(2*ids-1)))
	m.ids = append(make([]byte, 0, len(m.slots)/2*fingerprintSize), m.ids...)
	mask := uint64(len(m.slots) - 1)
	for _, slot := range old {
		if slot != 0 {
			i := slot >> 32
			for m.slots[i&mask] != 0 {
				i++
			}
			m.slots[i&mask] = slot
		}
	}
}

// clear empties m. It keeps the memory, unless that was mostly unused or is for
// more than limit fingerprints.
func (m *memtable) clear(limit int) {
	if room := len(m.slots) / 2; room >= 2*limit || room > 4*m.IDs {
		*m = memtable{}
		return
	}
	clear(m.slots)
	m.extent, m.ids = extent{}, m.ids[:0]
}
