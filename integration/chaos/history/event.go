package history

import (
	"math"
	"time"
)

// Never is the time of what did not happen.
const Never time.Duration = math.MaxInt64

// Event is one entry of a process's journal. Its size is fixed, for encoding/binary.
type Event struct {
	// At is when the event happened, and Began when the call that it belongs to did.
	At, Began time.Duration
	// Call numbers the calls of one process.
	Call uint32
	Key  uint32
	// Process numbers every start of every replica, from 1.
	Process uint16
	Kind    Kind
	Result  Result
}

// Kind says what an event is about.
type Kind uint8

const (
	// Add, Remove and Contains come twice: as Pending, and with their result.
	Add Kind = iota
	Remove
	Contains
	// Gap says that the repository of those three met a gap in its topic's offsets.
	Gap
	// Rebuild says that it began to replay its topic anew.
	Rebuild

	// Work comes as Pending when work under a lease starts, and again when it ends.
	Work
	// Answer is what the lease call told its caller about the ID.
	Answer

	// SetSynced and LeasesSynced are a successful Sync of either repository.
	SetSynced
	LeasesSynced
)

// Result is how a call, or work, ended.
type Result uint8

const (
	Pending Result = iota
	True
	False
	// Failed is an error that promises that nothing was done.
	Failed
	// Unknown is ErrUnknownOutcome.
	Unknown

	// TrueLate and FalseLate are work that ended after it was told of a lost lease.
	TrueLate
	FalseLate

	// Stored, Duplicate and Unstored are the results of an Answer.
	Stored
	Duplicate
	Unstored
)

func (k Kind) String() string {
	return [...]string{"Add", "Remove", "Contains", "gap", "rebuild", "work", "answer", "sync", "sync of leases"}[k]
}

func (r Result) String() string {
	return [...]string{
		"pending", "true", "false", "failed", "unknown", "true, lease lost", "false, lease lost", "stored", "duplicate", "unstored",
	}[r]
}

// Fault is one injected fault.
type Fault struct {
	Name string
	// Process is the one that it was aimed at, or 0 for all.
	Process uint16
	Effect  Effect
	// Start and End bound the fault. By Recovered, every replica had succeeded again.
	Start, End, Recovered time.Duration
}

// Effect is what a fault does to its process.
type Effect uint8

const (
	// Hinders comes between the process and Kafka.
	Hinders Effect = iota
	Freezes
	Kills
)

type span struct{ from, to time.Duration }

func (s span) overlaps(other span) bool {
	return s.from <= other.to && other.from <= s.to
}
