// Package demo races replicas, each a process of its own, over one stream with
// duplicates. It restarts one, kills another mid-work, and counts what came out.
//
// [Run] is the conductor. The caller gives it a broker, and a command line
// that starts a process which calls [Serve].
package demo
