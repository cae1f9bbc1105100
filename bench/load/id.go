package load

import (
	"encoding/binary"
	"encoding/hex"
)

// IDLength is the length of the IDs that AppendID makes.
const IDLength = 36

// AppendID appends the nth ID of the sequence that all contenders get; Camel's
// harness makes the same. The IDs look like random
// UUIDs, never repeat, and cost too little to show in a benchmark.
func AppendID(to []byte, n int64) []byte {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], scramble(2*uint64(n)+1))
	binary.BigEndian.PutUint64(raw[8:], scramble(2*uint64(n)+2))
	for _, group := range [...][]byte{raw[:4], raw[4:6], raw[6:8], raw[8:10]} {
		to = append(hex.AppendEncode(to, group), '-')
	}
	return hex.AppendEncode(to, raw[10:])
}

// scramble is SplitMix64, which maps distinct numbers to distinct numbers.
func scramble(x uint64) uint64 {
	x *= 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
