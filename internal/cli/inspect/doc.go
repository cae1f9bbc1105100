// Package inspect looks inside a cluster for an operator: it traces one ID
// through a state topic, follows that topic, and lists barrier cuts.
//
// Each function connects, and disconnects before it returns. None writes a record
// or creates a topic, whatever its configuration says.
//
// Not promised: that the topic tells all that a replica knows. A replica can hold
// an ID whose record has left the topic, and can have evicted one that has not.
package inspect
