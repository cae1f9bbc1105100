// Package identify decides what becomes of a record, given the rule for its ID. The consumer and both
// relays share it. It has no client, clock or goroutine: a [Log] reads for it, on two rare occasions.
//
//   - A record lacks its ID, and none has had it. A look at the topic's latest
//     records tells a wrong name from a mixed topic, and says the same after a restart.
//   - The first IDs after a start depend on earlier records, as a tombstone's does on its delete.
package identify
