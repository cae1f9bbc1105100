package protocol

import "github.com/seenlog/seenlog/internal/window"

const (
	minBuckets = 16
	// maxSpare bounds the nodes kept for reuse.
	maxSpare = 4 * MaxRound
)

// table maps fingerprints to values that come and go by the million. Unlike a
// built-in map it does not hash the hash again, and it reuses its nodes, which
// takes about a third off the core's time. The zero value is empty.
type table[V any] struct {
	buckets []*node[V]
	len     int
	spare   *node[V]
	spares  int
}

type node[V any] struct {
	key   window.Key
	next  *node[V]
	value V
}

// link returns the pointer to a key's node, or the nil one at the end of its chain.
func (t *table[V]) link(key window.Key) **node[V] {
	link := &t.buckets[key.High&uint64(len(t.buckets)-1)]
	for *link != nil && (*link).key != key {
		link = &(*link).next
	}
	return link
}

// get returns a key's value, or nil. The pointer is good until the key is deleted.
func (t *table[V]) get(key window.Key) *V {
	if t.len > 0 {
		if n := *t.link(key); n != nil {
			return &n.value
		}
	}
	return nil
}

// ensure is get, but adds a missing key. Its value is then whatever a deleted key
// left behind, for the caller to overwrite.
func (t *table[V]) ensure(key window.Key) (value *V, added bool) {
	if 2*t.len >= len(t.buckets) {
		t.grow()
	}
	link := t.link(key)
	if *link != nil {
		return &(*link).value, false
	}
	n := t.spare
	if n == nil {
		n = new(node[V])
	} else {
		t.spare, t.spares = n.next, t.spares-1
	}
	n.key, n.next, *link = key, nil, n
	t.len++
	return &n.value, true
}

func (t *table[V]) delete(key window.Key) {
	if t.len == 0 {
		return
	}
	link := t.link(key)
	n := *link
	if n == nil {
		return
	}
	*link = n.next
	t.len--
	if t.spares < maxSpare {
		n.next, t.spare, t.spares = t.spare, n, t.spares+1
	}
}

func (t *table[V]) grow() {
	old := t.buckets
	t.buckets = make([]*node[V], max(minBuckets, 2*len(old)))
	for _, n := range old {
		for n != nil {
			next := n.next
			n.next, *t.link(n.key) = nil, n
			n = next
		}
	}
}

// all visits every entry. The visitor may delete the one that it is given.
func (t *table[V]) all(yield func(window.Key, *V) bool) {
	for i := 0; i < len(t.buckets) && t.len > 0; i++ {
		for n := t.buckets[i]; n != nil; {
			next := n.next
			if !yield(n.key, &n.value) {
				return
			}
			n = next
		}
	}
}
