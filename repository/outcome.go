package repository

import "fmt"

// Outcome is what became of one position in DoBatch.
type Outcome uint8

const (
	// Unfinished means that the work did not run, or ran and was not done. The ID
	// is not marked.
	Unfinished Outcome = iota
	// Duplicate means that the ID was seen before.
	Duplicate
	// Done means that the work was done and the ID's add is stored.
	Done
	// Unstored means that the work was done and the ID's add could not be
	// confirmed. Do not acknowledge the message yet. To mark the ID without
	// repeating the work, call Add.
	Unstored
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if names := [...]string{"unfinished", "duplicate", "done", "unstored"}; int(o) < len(names) {
		return names[o]
	}
	return fmt.Sprintf("outcome(%d)", uint8(o))
}
