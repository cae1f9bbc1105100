package repository

import "github.com/seenlog/seenlog/internal/protocol"

// Outcome is what became of one position in DoBatch. Its String method gives its name in lower case.
type Outcome = protocol.Outcome

const (
	// Unfinished means that the work did not run, or ran and was not done. The ID
	// is not marked.
	Unfinished = protocol.Unfinished
	// Duplicate means that the ID was seen before.
	Duplicate = protocol.Duplicate
	// Done means that the work was done and the ID's add is stored.
	Done = protocol.Done
	// Unstored means that the work was done and the ID's add could not be
	// confirmed. Do not acknowledge the message yet, but try again: the repository
	// goes on storing the add, and meanwhile does not run that work a second time.
	Unstored = protocol.Unstored
)
