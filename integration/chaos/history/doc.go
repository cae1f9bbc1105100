// Package history judges what replicas did under faults. It has no I/O or clock.
//
// The caller must take every time from one clock that all processes share,
// record a call before making it and its result after it, and pass one topic's
// events, each process's in the order recorded.
//
// Every excuse has an end. Replicas journal each Sync that succeeds, and what was
// stored before one began has been read when it returns: no later fault can touch it.
package history
