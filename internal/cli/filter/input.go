package filter

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/repository"
)

const (
	// maxLineLength bounds a line, without its line ending and byte-order mark.
	maxLineLength = 16 << 20

	byteOrderMark = "\uFEFF"
)

var (
	errLineTooLong = errors.New("longer than 16 MiB")
	errNotARecord  = errors.New(`each line must be a whole record; "jq -c ." writes them so, and "jq -c .[]" those of an array`)
	errBrokenUTF16 = errors.New("no ID, since broken UTF-16 can make different lines alike")
)

// Input is a source of lines. It is opened when its turn comes.
type Input struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// InputError says where reading stopped. All earlier lines were filtered.
type InputError struct {
	Name string
	Line int64 // 0 if the input could not be opened
	Err  error
}

func (e *InputError) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s, line %d: %v", e.Name, e.Line, e.Err)
}

func (e *InputError) Unwrap() error { return e.Err }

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
func readLines(input Input, opts Options, emit func(line) error) error {
	source, err := input.Open()
	if err != nil {
		return &InputError{Name: input.Name, Err: err}
	}
	defer source.Close()
	lines, err := newLineScanner(input.Name, source, opts)
	if err != nil {
		return &InputError{input.Name, 1, err}
	}

	for checked := opts.AsLines; err == nil; {
		var l line
		switch l, err = lines.next(); {
		case err != nil:
		case checked || l.blank:
			err = emit(l)
		default:
			checked, err = true, lines.refuseDocument(l, emit)
		}
	}
	if _, bad := errors.AsType[*InputError](err); !bad && errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// lineScanner splits one input into lines, and finds their IDs.
type lineScanner struct {
	name    string
	opts    Options
	scanner *bufio.Scanner
	utf16   bool
	number  int64
	sawLF   bool
}

func newLineScanner(name string, source io.Reader, opts Options) (*lineScanner, error) {
	text, utf16, err := decode(source, opts.AsLines)
	if err != nil {
		return nil, err
	}
	s := &lineScanner{name: name, opts: opts, scanner: bufio.NewScanner(text), utf16: utf16}
	s.scanner.Buffer(make([]byte, 64<<10), len(byteOrderMark)+maxLineLength+len("\r\n"))
	s.scanner.Split(func(data []byte, ended bool) (int, []byte, error) {
		s.sawLF = s.sawLF || bytes.IndexByte(data, '\n') >= 0
		// What a failed read leaves over is part of a line, and must not pass for a whole one.
		return bufio.ScanLines(data, ended && s.scanner.Err() == nil)
	})
	return s, nil
}

// next returns a line, io.EOF or an InputError.
func (s *lineScanner) next() (l line, err error) {
	s.number++
	switch more := s.scanner.Scan(); {
	case more:
		if l, err = s.parse(s.scanner.Bytes()); err == nil {
			return l, nil
		}
	case s.scanner.Err() == nil:
		return l, io.EOF
	case errors.Is(s.scanner.Err(), bufio.ErrTooLong):
		err = fmt.Errorf(`%w; if it is a JSON array, %s`, errLineTooLong, errJSONArray.fix)
	default:
		err = s.scanner.Err()
	}
	return l, &InputError{s.name, s.number, err}
}

func (s *lineScanner) parse(raw []byte) (line, error) {
	// Any line may start with the mark: cat joins files without removing theirs.
	raw = bytes.TrimPrefix(raw, []byte(byteOrderMark))
	if len(raw) > maxLineLength {
		return line{}, errLineTooLong
	}
	parsed := line{number: s.number, text: string(raw), blank: len(bytes.TrimSpace(raw)) == 0}
	if parsed.blank {
		return parsed, nil
	}
	if err := s.checkIsLine(raw); err != nil {
		return line{}, err
	}
	id := parsed.text
	if s.opts.Key != nil {
		id, parsed.noID = eventid.Rule{Parts: s.opts.Key}.ID(eventid.Record{Value: raw})
	}
	if errors.Is(parsed.noID, eventid.ErrNotJSON) {
		return line{}, errors.Join(parsed.noID, errNotARecord)
	}
	if s.utf16 && bytes.ContainsRune(raw, utf8.RuneError) {
		id, parsed.noID = "", errBrokenUTF16
	}
	parsed.id = repository.FitID(id)
	return parsed, nil
}

// checkIsLine finds what the first bytes of an input cannot show.
func (s *lineScanner) checkIsLine(raw []byte) error {
	switch {
	case s.opts.AsLines:
	case bytes.HasPrefix(raw, []byte(gzipSignature)):
		return notLinesError{"gzip data after plain text", "name each file to filter, instead of joining them"}
	case s.sawLF:
	case bytes.ContainsRune(bytes.TrimSpace(raw), '\r'):
		return notLinesError{"split by CR alone", `pipe it through "tr '\r' '\n'"`}
	case bytes.ContainsRune(bytes.Trim(raw, "\x00"), 0):
		return notLinesError{"binary, or split by NUL", `if it is the latter, pipe it through "tr '\0' '\n'"`}
	}
	return nil
}
