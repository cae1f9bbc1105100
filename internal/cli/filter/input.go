package filter

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/cli/lines"
	"github.com/seenlog/seenlog/repository"
)

var (
	errNotARecord  = errors.New(`each line must be a whole record; "jq -c ." writes them so, and "jq -c .[]" those of an array`)
	errBrokenUTF16 = errors.New("no ID, since broken UTF-16 can make different lines alike")
)

// line is a line of input, and how far it has come.
type line struct {
	number  int64
	text    string // without its line ending
	id      string // empty if the line passes through
	noID    error  // why, unless it is blank
	blank   bool
	printed bool
	settled bool // its ID is known to be stored, by us or by another
}

// readLines calls emit with each line of input, until emit fails.
func readLines(input lines.Input, opts Options, emit func(line) error) error {
	source, err := lines.Open(input, opts.AsLines)
	if err != nil {
		return err
	}
	defer source.Close()
	scanner := &lineScanner{name: input.Name, opts: opts, source: source}

	for checked := opts.AsLines; err == nil; {
		var l line
		switch l, err = scanner.next(); {
		case err != nil:
		case checked || l.blank:
			err = emit(l)
		default:
			checked, err = true, scanner.refuseDocument(l, emit)
		}
	}
	if _, bad := errors.AsType[*lines.Error](err); !bad && errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// lineScanner finds the IDs of one input's lines.
type lineScanner struct {
	name   string
	opts   Options
	source *lines.Scanner
}

// next returns a line, io.EOF or a lines.Error.
func (s *lineScanner) next() (line, error) {
	raw, err := s.source.Next()
	if err != nil {
		return line{}, err
	}
	parsed := line{number: s.source.Number(), text: string(raw), blank: len(bytes.TrimSpace(raw)) == 0}
	if parsed.blank {
		return parsed, nil
	}
	id := parsed.text
	if s.opts.Key != nil {
		id, parsed.noID = eventid.Rule{Parts: s.opts.Key}.ID(eventid.Record{Value: raw})
	}
	if errors.Is(parsed.noID, eventid.ErrNotJSON) {
		return line{}, s.source.Fault(errors.Join(parsed.noID, errNotARecord))
	}
	if s.source.UTF16() && bytes.ContainsRune(raw, utf8.RuneError) {
		id, parsed.noID = "", errBrokenUTF16
	}
	parsed.id = repository.FitID(id)
	return parsed, nil
}
