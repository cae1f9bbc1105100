package proxy

import (
	"os"
	"runtime/debug"

	"github.com/seenlog/seenlog/internal/window"
)

const (
	// resultBytes is what the window holds for a key besides its ID: the digest and the response's offset.
	resultBytes = 24
	// connectionBytes covers the buffers and the stacks of a client's connection and of its call to the upstream.
	connectionBytes = 48 << 10
	// dirBytes covers a state directory's two memtables, and the writing of its tables.
	dirBytes = 64 << 20
	// uncollectedBytes is what Go's limit does not count: the program itself, and librdkafka's queues. Those take up to 78 MiB.
	uncollectedBytes = 96 << 20
)

// Sizes are the settings that decide a proxy's memory.
type Sizes struct {
	Keys, Connections, BufferBytes, CacheBytes int
	OnDisk                                     bool
}

// Bound returns the most bytes that the process takes, once [Sizes.LimitGarbage] is in force.
// The filters of a state directory take 2 bytes a key more.
func (s Sizes) Bound() int64 {
	keys := window.Bytes(s.Keys) + int64(s.Keys)*resultBytes
	if s.OnDisk {
		keys += dirBytes
	}
	return keys + int64(s.Connections)*connectionBytes + int64(s.BufferBytes) + int64(s.CacheBytes) + uncollectedBytes
}

// LimitGarbage makes Go collect before the process passes its bound. Left alone, it would let garbage grow
// as large as the window and the bodies together. An operator's GOMEMLIMIT stays in force.
func (s Sizes) LimitGarbage() (undo func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	before := debug.SetMemoryLimit(s.Bound() - uncollectedBytes)
	return func() { debug.SetMemoryLimit(before) }
}
