// Package backup moves a state topic's window out to JSON lines, and back in.
//
// A repository holds only fingerprints, and its calls cannot name every stored ID, so both
// directions work on the topic itself. Both take the memory of one replica's cache.
//
// Not promised: that an ID keeps its age. The brokers stamp an add when they store it.
package backup
