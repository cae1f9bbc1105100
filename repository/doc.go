// Package repository lets the replicas of a service agree on which message IDs
// they have seen, through a Kafka topic.
//
// Each replica holds a bounded LRU of IDs, rebuilds it from the topic in [Open],
// and keeps it current by following the topic. The log decides: a replica writes
// its record, and has won only if nothing came before it.
//
// The caller's duties, in order:
//
//  1. Give each logical consumer a state topic or a [Scope] of its own, and a Capacity
//     that covers the longest delay after which a duplicate can arrive.
//  2. Pick one style for each ID. [Repository.Do] marks the ID after the work,
//     under a lease, so a crash delays the work and does not lose it.
//     [Repository.Add] marks it at once, so a crash before the work loses it.
//     [Repository.DoResult] is Do that also gives a duplicate the work's result.
//  3. After an error, do not acknowledge the message: try again.
//  4. Call [Repository.Close].
//
// Not promised: that an ID is remembered once it has been evicted, has expired or
// has left the topic; or that outside effects happen exactly once, since a
// holder can die between its work and its record.
package repository
