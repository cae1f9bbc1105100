//go:build cgo

package headers

import (
	"bytes"
	"iter"
	"slices"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Set holds headers with unique keys, in the order in which the keys were first added.
// A nil value is allowed and differs from an empty one. The zero value is an empty set.
type Set struct {
	entries []kafka.Header
}

// FromKafka returns the set of a record's headers. A repeated key keeps its first position and
// its last value. The set shares the values with list, but not the slice.
func FromKafka(list []kafka.Header) *Set {
	// Calling Add would be quadratic, and the sender chooses how many headers a record has.
	positions := make(map[string]int, len(list))
	entries := make([]kafka.Header, 0, len(list))
	for _, header := range list {
		if i, repeated := positions[header.Key]; repeated {
			entries[i].Value = header.Value
			continue
		}
		positions[header.Key] = len(entries)
		entries = append(entries, header)
	}
	return &Set{entries: entries}
}

// Last returns the value of the last header named key, without building a set or allocating.
func Last(list []kafka.Header, key string) (value []byte, ok bool) {
	for _, header := range slices.Backward(list) {
		if header.Key == key {
			return header.Value, true
		}
	}
	return nil, false
}

// Add sets the value of key. A key that is already there keeps its position.
func (s *Set) Add(key string, value []byte) {
	if i := s.index(key); i >= 0 {
		s.entries[i].Value = value
		return
	}
	s.entries = append(s.entries, kafka.Header{Key: key, Value: value})
}

// Get returns the value of key. A key that is there with a nil value gives nil and true.
func (s *Set) Get(key string) (value []byte, ok bool) {
	return Last(s.entries, key)
}

// Remove deletes key and reports whether it was there.
func (s *Set) Remove(key string) bool {
	i := s.index(key)
	if i < 0 {
		return false
	}
	s.entries = slices.Delete(s.entries, i, i+1)
	return true
}

// Len returns the number of keys.
func (s *Set) Len() int {
	return len(s.entries)
}

// All yields the keys and values in order. Do not change the set meanwhile; range over
// [Set.List] for that.
func (s *Set) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, header := range s.entries {
			if !yield(header.Key, header.Value) {
				return
			}
		}
	}
}

// ToKafka returns the headers in a new slice, ready for a [kafka.Message]. The values are shared.
func (s *Set) ToKafka() []kafka.Header {
	return slices.Clone(s.entries)
}

// List returns a detached copy of the headers: neither the slice nor the values are shared.
func (s *Set) List() []kafka.Header {
	list := s.ToKafka()
	for i := range list {
		list[i].Value = bytes.Clone(list[i].Value)
	}
	return list
}

// HeapSize estimates the bytes that the set keeps alive, for bounding a queue of records.
// Shared keys and values count in full, and the allocator's rounding does not count.
func (s *Set) HeapSize() int {
	size := int(unsafe.Sizeof(*s)) + cap(s.entries)*int(unsafe.Sizeof(kafka.Header{}))
	for _, header := range s.entries {
		size += len(header.Key) + cap(header.Value)
	}
	return size
}

func (s *Set) index(key string) int {
	return slices.IndexFunc(s.entries, func(header kafka.Header) bool { return header.Key == key })
}
