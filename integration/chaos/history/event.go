package history

import (
	"fmt"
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
	// Topic numbers the run's state topics.
	Topic  uint8
	Kind   Kind
	Result Result
}

// Kind says what an event is about.
type Kind uint8

const (
	// These calls come twice: as Pending, and with their result. AddBatch comes
	// for each of its IDs, and Clear has none.
	Add Kind = iota
	AddBatch
	Remove
	Contains
	Clear

	// Synced is a successful Sync or Open.
	Synced
	// Gap says that the repository met a gap in the offsets of partition Key.
	Gap
	// Rebuild says that it began to replay its topic anew.
	Rebuild
	// NewProducer says that it replaced its producer.
	NewProducer

	// Work comes as Pending when work under a lease starts, and again when it ends.
	Work
	// Answer is what the lease call told its caller about the ID.
	Answer
)

// OnSet reports whether the kind is one of the calls that CheckSet judges.
func (k Kind) OnSet() bool { return k <= Clear }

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

	// TrueLate and FalseLate are work that ended after its context did, as it does for a lost lease.
	TrueLate
	FalseLate

	// Stored, Duplicate and Unstored are the results of an Answer.
	Stored
	Duplicate
	Unstored
)

func (k Kind) String() string {
	return [...]string{
		"Add", "AddBatch", "Remove", "Contains", "Clear", "sync", "gap", "rebuild", "new producer", "work", "answer",
	}[k]
}

func (r Result) String() string {
	return [...]string{
		"pending", "true", "false", "failed", "unknown", "true, told to stop", "false, told to stop", "stored", "duplicate", "unstored",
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
	// Spares is a fault that must repeat no work, such as an outage that all replicas share.
	Spares
)

// Offence is an ID whose history breaks a promise.
type Offence struct {
	Key uint32
	// Explain lists the ID's calls, and says at what time they went wrong. It can be slow.
	Explain func() (calls string, at time.Duration)
}

// callID names one call's dealings with one ID.
type callID struct {
	process   uint16
	call, key uint32
}

func idOf(e Event) callID { return callID{e.Process, e.Call, e.Key} }

type span struct{ from, to time.Duration }

func (s span) overlaps(other span) bool {
	return s.from <= other.to && other.from <= s.to
}

// within returns the part of s that is in another span. Its length is negative if there is none.
func (s span) within(other span) span {
	return span{max(s.from, other.from), min(s.to, other.to)}
}

func (s span) length() time.Duration { return s.to - s.from }

// Seconds formats a time of the run.
func Seconds(at time.Duration) string {
	if at == Never {
		return "never"
	}
	return fmt.Sprintf("%.4f", at.Seconds())
}
