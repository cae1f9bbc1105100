// Package eventid gives every Kafka record the ID by which it is deduplicated: its event_id
// header, or else its place in the log, as topic:partition:offset.
//
// The caller's duties:
//
//  1. Give each event an ID when it is made, with [Stamp] or with a key of your own, and send the
//     same ID on every retry.
//  2. Resolve the ID once, before any handler can change the headers.
//
// Not promised: that a fallback ID catches an event that was produced twice (the copies have
// different offsets), that it stays unique when a topic is recreated (offsets start again), or
// that a header ID is UTF-8 or short enough for a repository.
package eventid
