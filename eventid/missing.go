package eventid

import (
	"fmt"
	"slices"
	"strings"
)

// mostNames bounds what an error lists: the record's sender chooses how many names there are.
const mostNames = 20

// MissingError says which part of its ID a record lacks, and what it has instead.
type MissingError struct {
	Part Part

	// Found has the first 20 names of the record's headers, or of the fields where the path ends.
	Found []string

	detail string // what is wrong, if not that the part is absent
	more   bool   // Found was cut short
}

// Error gives one line of bounded length, in which the record's text is quoted.
func (e *MissingError) Error() string {
	text := "no " + e.Part.String()
	if e.detail != "" {
		text = fmt.Sprintf("no ID in %s: %s", e.Part, e.detail)
	}
	if len(e.Found) == 0 {
		return text
	}
	names := make([]string, len(e.Found))
	for i, name := range e.Found {
		names[i] = fmt.Sprintf("%.64q", name)
	}
	if e.more {
		names = append(names, "and more")
	}
	return text + "; found " + strings.Join(names, ", ")
}

func (e *MissingError) found(name string) {
	switch {
	case slices.Contains(e.Found, name):
	case len(e.Found) < mostNames:
		e.Found = append(e.Found, name)
	default:
		e.more = true
	}
}
