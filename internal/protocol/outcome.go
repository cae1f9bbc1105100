package protocol

import "fmt"

// Outcome is what became of one position in DoBatch.
type Outcome uint8

// Package repository documents these.
const (
	Unfinished Outcome = iota
	Duplicate
	Done
	Unstored
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if names := [...]string{"unfinished", "duplicate", "done", "unstored"}; int(o) < len(names) {
		return names[o]
	}
	return fmt.Sprintf("outcome(%d)", uint8(o))
}
