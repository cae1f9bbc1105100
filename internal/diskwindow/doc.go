// Package diskwindow keeps a window of fingerprints on disk, as a cache of a
// changelog. A [Folder] holds one [Shard] for each partition of that log.
//
// The caller opens a shard, adds the log from [Shard.Next] on, and only then
// asks it anything. It calls [Shard.Expire] regularly. Whatever survives a
// crash is a prefix of the adds, with its offset. After [ErrDamaged] the caller
// resets the shard and adds the log anew.
//
// A shard collects fingerprints in a memtable, writes that as one of Pebble's
// sstables, and merges the tables of each span of time, so that expiry deletes
// whole files. It does without pebble.DB: fingerprints are uniform and never
// updated, so nothing needs to be compared, versioned or logged, and a filter
// for each table rules out an absent one with a single cache miss.
//
// docs/relay-folder.md describes the files.
package diskwindow

// A Fingerprint stands for an ID. All its bits must be uniform, like those of a
// cut SHA-256. Other values get right answers, but slowly.
type Fingerprint = [fingerprintSize]byte

const fingerprintSize = 16
