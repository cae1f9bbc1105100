// Package history judges what replicas did under faults. It has no I/O or clock.
//
// The caller must take every time from one clock that all processes share,
// record a call before making it and its result after it, and pass each process's
// events in the order recorded. No cache may evict or expire an ID.
package history
