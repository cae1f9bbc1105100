// Package store keeps a window of fingerprints on disk, each with a value, as a
// cache of a log. A [Store] holds a [Shard] for each part of that log.
//
// The caller opens a shard, writes the log to it from [Shard.Next] on, and only
// then relies on its answers. It calls [Shard.Expire] regularly. Whatever survives
// a crash is a prefix of the writes, with its offset. After [ErrDamaged] the caller
// resets the shard and writes the log anew.
//
// A shard collects records in a memtable, writes that as a table, and merges the
// neighbouring tables of each span of time, so that expiry deletes whole files. The
// newest record of a fingerprint decides. A general key-value store is not needed:
// the log stands in for a journal, and fingerprints are uniform, so a page is found
// by arithmetic, and a filter rules out an absent one with a single cache miss.
//
// docs/internals/formats.md describes the files.
package store
