//go:build cgo

// Package headers treats a Kafka record's headers as a set in which the last value of a key wins,
// as LinkedIn Venice does, and reads and writes Venice's well-known keys.
//
// The caller's duties:
//
//   - Do not change a value after adding it to a [Set] or getting it from one: values are shared,
//     not copied. [Set.List] gives a copy that is safe to change.
//   - Guard a Set that one goroutine changes while another uses it.
//   - Pass a Set by pointer. A copy of the struct shares storage with the original.
//
// Not promised: that repeated keys survive a trip through a Set, or that a lookup takes constant
// time. A record has few headers, so a Set is a slice.
package headers
