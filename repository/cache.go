package repository

import (
	"fmt"
	"time"

	"github.com/elastic/go-freelru"
)

const maxSpareBuckets = 300_000

// stamp is a wall-clock time in Unix milliseconds, as records carry it.
type stamp int64

// entry is what the cache knows of an ID. The stamp is split so that the entry
// needs no 8-byte alignment, which saves 8 bytes an ID.
type entry struct {
	addedHigh int32
	addedLow  uint32
	partition int32
}

func newEntry(added stamp, partition int32) entry {
	return entry{int32(added >> 32), uint32(added), partition}
}

func (e entry) added() stamp {
	return stamp(e.addedHigh)<<32 | stamp(e.addedLow)
}

// cache is the bounded LRU of IDs. Expiry is ours, with the time passed in,
// because freelru's own reads the clock.
type cache struct {
	lru *freelru.LRU[fingerprint, entry]
	ttl stamp
	// dropped is the entry that left last.
	dropped entry
}

// newCache returns a cache that tells left of each key that leaves it.
func newCache(capacity int, ttl time.Duration, left func(fingerprint)) (*cache, error) {
	// Spare buckets let most lookups of a new ID end without a trip to main memory.
	// Their slots are reserved but never touched, so each takes four resident bytes.
	buckets := capacity + min(3*capacity, maxSpareBuckets)
	lru, err := freelru.NewWithSize[fingerprint, entry](uint32(capacity), uint32(buckets),
		func(key fingerprint) uint32 { return uint32(key.low) })
	if err != nil {
		return nil, fmt.Errorf("make a cache of %d IDs: %w", capacity, err)
	}
	c := &cache{lru: lru, ttl: stamp(ttl.Milliseconds())}
	lru.SetOnEvict(func(key fingerprint, e entry) {
		c.dropped = e
		left(key)
	})
	return c, nil
}

func (c *cache) fresh(e entry, now stamp) bool {
	return c.ttl == 0 || now-e.added() < c.ttl
}

// peek finds an ID that has not expired, and leaves its recency alone.
func (c *cache) peek(key fingerprint, now stamp) (entry, bool) {
	e, found := c.lru.Peek(key)
	return e, found && c.fresh(e, now)
}

// touch finds an ID that has not expired, and makes it the most recent.
func (c *cache) touch(key fingerprint, now stamp) bool {
	e, found := c.lru.Get(key)
	if found && !c.fresh(e, now) {
		c.lru.Remove(key)
		return false
	}
	return found
}

// prefetch changes nothing. In a loop that does nothing else, the processor waits
// for many keys' memory at once, and the real work then finds it at hand.
func (c *cache) prefetch(key fingerprint) {
	c.lru.Contains(key)
}

// put stores an ID, and returns the entry that had to make room, if any.
func (c *cache) put(key fingerprint, e entry) (victim entry, evicted bool) {
	evicted = c.lru.Add(key, e)
	return c.dropped, evicted
}

func (c *cache) clearPartition(partition int32) {
	for _, key := range c.lru.Keys() {
		if e, _ := c.lru.Peek(key); e.partition == partition {
			c.lru.Remove(key)
		}
	}
}
