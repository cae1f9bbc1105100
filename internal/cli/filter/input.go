package filter

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/seenlog/seenlog/repository"
)

const (
	// maxLineLength bounds a line, without its line ending and byte-order mark.
	maxLineLength = 16 << 20

	byteOrderMark = "\uFEFF"
)

var errLineTooLong = errors.New("longer than 16 MiB")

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
	text    string // without its line ending
	id      string // empty if the line passes through
	blank   bool
	printed bool
	settled bool // its ID is known to be stored, by us or by another
}

// readLines calls emit with each line of input, until emit fails.
func readLines(input Input, key Key, emit func(line) error) error {
	source, err := input.Open()
	if err != nil {
		return &InputError{Name: input.Name, Err: err}
	}
	defer source.Close()

	text, utf16 := decode(source)
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, 64<<10), len(byteOrderMark)+maxLineLength+len("\r\n"))
	scanner.Split(func(data []byte, ended bool) (int, []byte, error) {
		// What a failed read leaves over is part of a line, and must not pass for a whole one.
		return bufio.ScanLines(data, ended && scanner.Err() == nil)
	})
	number := int64(1)
	for ; scanner.Scan(); number++ {
		parsed, err := parseLine(scanner.Bytes(), key)
		if err != nil {
			return &InputError{input.Name, number, err}
		}
		if utf16 && bytes.ContainsRune(scanner.Bytes(), utf8.RuneError) {
			parsed.id = "" // decoding may have made different lines alike
		}
		if err := emit(parsed); err != nil {
			return err
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return &InputError{input.Name, number, errLineTooLong}
	case err != nil:
		return &InputError{input.Name, number, err}
	}
	return nil
}

// decode turns UTF-16 with a byte-order mark into UTF-8, and leaves all else as it is.
func decode(source io.Reader) (text io.Reader, utf16 bool) {
	// BOMOverride alone waits for three bytes, which would hold back a short first line.
	buffered := bufio.NewReader(source)
	start, err := buffered.Peek(1)
	if err == nil && start[0] != '\n' {
		start, err = buffered.Peek(2)
	}
	switch {
	case err != nil:
		return io.MultiReader(bytes.NewReader(start), failedReader{err}), false
	case string(start) == "\xff\xfe", string(start) == "\xfe\xff":
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), true
	default:
		return buffered, false
	}
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

func parseLine(raw []byte, key Key) (line, error) {
	// Any line may start with the mark: cat joins files without removing theirs.
	raw = bytes.TrimPrefix(raw, []byte(byteOrderMark))
	if len(raw) > maxLineLength {
		return line{}, errLineTooLong
	}
	parsed := line{text: string(raw), blank: len(bytes.TrimSpace(raw)) == 0}
	if parsed.blank {
		return parsed, nil
	}
	id := parsed.text
	if key != nil {
		if err := checkJSON(raw); err != nil {
			return line{}, err
		}
		id = key.id(parsed.text)
	}
	parsed.id = repository.FitID(id)
	return parsed, nil
}
