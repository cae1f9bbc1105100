package inbox

import (
	"errors"
	"slices"
	"strings"
)

var (
	// ErrInvalidID reports an ID that is empty or longer than 4,096 bytes.
	ErrInvalidID = errors.New("invalid ID")

	// ErrUnknownOutcome reports that a commit went unanswered, and that the database could not be
	// asked about it. Calling [Inbox.Do] again is safe, and settles it.
	ErrUnknownOutcome = errors.New("the outcome of the commit is unknown")
)

// sqlState returns the code of an error that the server sent, or "".
func sqlState(err error) string {
	var fromServer interface{ SQLState() string }
	if errors.As(err, &fromServer) {
		return fromServer.SQLState()
	}
	return ""
}

// isConflict reports a serialization failure or a deadlock, which another try may well escape.
func isConflict(err error) bool {
	state := sqlState(err)
	return state == "40001" || state == "40P01"
}

// isRefusal reports whether a commit's error proves a rollback, as a deferred constraint's does.
// Trouble with the connection or with the server itself can strike after the commit is durable.
func isRefusal(err error) bool {
	state := sqlState(err)
	return state != "" && !slices.ContainsFunc([]string{"08", "40003", "53", "57", "58", "XX"},
		func(class string) bool { return strings.HasPrefix(state, class) })
}
