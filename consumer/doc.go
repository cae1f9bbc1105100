// Package consumer is a Kafka group consumer that hands each event to its target once, given
// [Builder.WithRepository] or an inbox as the target. Without either, it drops no duplicate.
//
// A record's ID is leased before the target sees it, and stored after the target succeeds. Only
// then is the record's offset committed. Partitions run side by side, each in order; with
// [Builder.WithConcurrency], keys do.
//
// It runs on librdkafka with cgo and on franz-go without, unless [Builder.WithDriver] says otherwise.
//
// The caller's duties:
//
//  1. Give each logical consumer a scope, or a state topic, of its own. Two groups that share
//     one each take the other's work for duplicates.
//  2. Make the target safe for concurrent use, and have it return when its context ends.
//  3. With [CommitManual], answer every record that the target accepted, and do so on a timer too,
//     not only when enough have gathered.
//  4. Call [Consumer.Stop] or [Consumer.Wait] before closing the repository.
//
// Not promised: exactly-once for outside effects. An event is handled again if its process died,
// or lost its lease, between the target's success and the storing of the ID, and if a copy arrives
// after the ID has left the repository's window.
package consumer
