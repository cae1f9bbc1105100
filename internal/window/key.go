package window

import "hash/maphash"

// Key is the fingerprint that stands for an ID in memory. It holds no pointer for
// the collector to follow, and has the same size for any ID.
type Key struct {
	High, Low uint64
}

// Hasher makes keys. Its seeds are random, so nobody can prepare IDs that collide.
type Hasher struct {
	high, low maphash.Seed
}

func NewHasher() Hasher {
	return Hasher{maphash.MakeSeed(), maphash.MakeSeed()}
}

func (h Hasher) Key(id string) Key {
	return Key{maphash.String(h.high, id), maphash.String(h.low, id)}
}

func (h Hasher) Keys(ids []string) []Key {
	keys := make([]Key, len(ids))
	for i, id := range ids {
		keys[i] = h.Key(id)
	}
	return keys
}
