// Package relay checks the exactly-once relay on three real brokers under faults.
// The run needs the build tag integration; see docs/faults.md.
//
// The relay is a black box: processes of the static build, which the run kills,
// freezes and robs of their folders. A [Stream] makes the events, and a [Checker]
// holds what came out of the target against what the source accepted.
package relay
