package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// console is a command's standard streams. Answers go to out, all else to err.
type console struct {
	in       io.Reader
	out, err io.Writer
	rawErr   io.Writer // err as it was given, for a child process to inherit
	terminal bool      // err is a terminal
	// tempDirs are deleted when the command ends.
	tempDirs []tempDir
}

func newConsole(in io.Reader, out, err io.Writer) *console {
	file, ok := err.(*os.File)
	return &console{in: in, out: out, err: zerolog.SyncWriter(err), rawErr: err, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

// printf writes to out. Text from users or from Kafka goes through printable first.
func (c *console) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(c.out, format, args...)
	return err
}

// printJSON writes value to out as one line.
func (c *console) printJSON(value any) error {
	encoder := json.NewEncoder(c.out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// notef writes one line for the person to err.
func (c *console) notef(format string, args ...any) {
	fmt.Fprintln(c.err, "seenlog:", escapeControls(fmt.Sprintf(format, args...)))
}

func (c *console) logger(level zerolog.Level) zerolog.Logger {
	writer := zerolog.ConsoleWriter{
		Out:           c.err,
		NoColor:       !c.terminal,
		TimeFormat:    time.RFC3339,
		FormatMessage: func(message any) string { text, _ := message.(string); return escapeControls(text) },
	}
	return zerolog.New(writer).Level(level).With().Timestamp().Logger()
}

// printable returns a name or an ID as it is if that is safe to show and cannot
// be misread, and otherwise quoted as in Go. No two texts give the same result.
func printable(text string) string {
	if text == "" || text[0] == '"' || strings.TrimSpace(text) != text || escapeControls(text) != text {
		return strconv.Quote(text)
	}
	return text
}

// escapeControls spells out whatever in a message a terminal might act on or hide.
func escapeControls(message string) string {
	var escaped strings.Builder
	for len(message) > 0 {
		r, size := utf8.DecodeRuneInString(message)
		character := message[:size]
		if !strconv.IsPrint(r) || r == utf8.RuneError {
			character = strings.Trim(strconv.Quote(character), `"`)
		}
		escaped.WriteString(character)
		message = message[size:]
	}
	return escaped.String()
}

// count returns "1 line" or "2 lines".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
