// Package lines reads text as people save it: with a byte-order mark or CRLF, in UTF-16, or
// compressed. What is not lines of text is refused, with the command that makes it so.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxLength bounds a line, without its line ending and byte-order mark.
	MaxLength = 16 << 20

	byteOrderMark = "\uFEFF"
)

var errTooLong = errors.New("longer than 16 MiB")

// Input is a source of lines. It is opened when its turn comes.
type Input struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// Error says where reading stopped.
type Error struct {
	Name string
	Line int64 // 0 if the fault is not in one line
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s, line %d: %v", e.Name, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Scanner splits one input into lines. All its errors but io.EOF are an [*Error].
type Scanner struct {
	name    string
	source  io.Closer
	scanner *bufio.Scanner
	asLines bool
	utf16   bool
	number  int64
	sawLF   bool
}

// Open returns a Scanner, which the caller closes. With asLines, nothing is refused for its format.
func Open(input Input, asLines bool) (*Scanner, error) {
	source, err := input.Open()
	if err != nil {
		return nil, &Error{Name: input.Name, Err: err}
	}
	text, utf16, err := decode(source, asLines)
	if err != nil {
		source.Close()
		return nil, &Error{input.Name, 1, err}
	}
	s := &Scanner{name: input.Name, source: source, scanner: bufio.NewScanner(text), asLines: asLines, utf16: utf16}
	s.scanner.Buffer(make([]byte, 64<<10), len(byteOrderMark)+MaxLength+len("\r\n"))
	s.scanner.Split(func(data []byte, ended bool) (int, []byte, error) {
		s.sawLF = s.sawLF || bytes.IndexByte(data, '\n') >= 0
		// What a failed read leaves over is part of a line, and must not pass for a whole one.
		return bufio.ScanLines(data, ended && s.scanner.Err() == nil)
	})
	return s, nil
}

// Next returns a line without its ending, valid until the next call.
func (s *Scanner) Next() ([]byte, error) {
	s.number++
	switch more := s.scanner.Scan(); {
	case more:
	case s.scanner.Err() == nil:
		s.number--
		return nil, io.EOF
	case errors.Is(s.scanner.Err(), bufio.ErrTooLong):
		return nil, s.Fault(fmt.Errorf(`%w; if it is a JSON array, %s`, errTooLong, ErrJSONArray.fix))
	default:
		return nil, s.Fault(s.scanner.Err())
	}
	// Any line may start with the mark: cat joins files without removing theirs.
	line := bytes.TrimPrefix(s.scanner.Bytes(), []byte(byteOrderMark))
	if err := s.check(line); err != nil {
		return nil, s.Fault(err)
	}
	return line, nil
}

// check finds what the first bytes of an input cannot show.
func (s *Scanner) check(line []byte) error {
	switch {
	case len(line) > MaxLength:
		return errTooLong
	case s.asLines:
	case bytes.HasPrefix(line, []byte(gzipSignature)):
		return FormatError{"gzip data after plain text", "name each file, instead of joining them"}
	case s.sawLF:
	case bytes.ContainsRune(bytes.TrimSpace(line), '\r'):
		return FormatError{"split by CR alone", `pipe it through "tr '\r' '\n'"`}
	case bytes.ContainsRune(bytes.Trim(line, "\x00"), 0):
		return FormatError{"binary, or split by NUL", `if it is the latter, pipe it through "tr '\0' '\n'"`}
	}
	return nil
}

// Number is that of the last line, from 1.
func (s *Scanner) Number() int64 { return s.number }

// UTF16 reports whether the input is in UTF-16, where U+FFFD may stand for a broken character.
func (s *Scanner) UTF16() bool { return s.utf16 }

// Fault places err at the last line.
func (s *Scanner) Fault(err error) *Error { return &Error{s.name, s.number, err} }

// Close closes the input.
func (s *Scanner) Close() error { return s.source.Close() }
