package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/cli/filter"
	"github.com/seenlog/seenlog/internal/lines"
)

type filterCmd struct {
	Files      []string `arg:"" optional:"" name:"file" predictor:"file" help:"Files to read in order; none, or -, means standard input."`
	Key        []string `short:"k" sep:"none" placeholder:"FIELD" help:"Take the ID from this column of CSV, or this field of JSON lines, such as order.id or items.0.id; repeat it for an ID of several parts."`
	RequireID  bool     `name:"require-id" help:"Stop at a record without an ID, instead of printing it."`
	IDOptional bool     `name:"id-optional" help:"Go on even if no record has the key."`
	CSV        bool     `name:"csv" help:"Read CSV, as for a file that is named .csv or .tsv."`
	Separator  string   `placeholder:"CHAR" help:"What separates the fields of CSV; by default, the first row tells."`
	Header     bool     `xor:"header" help:"The first row of CSV is its header, even if it looks like data."`
	NoHeader   bool     `xor:"header" help:"The first row of CSV is data."`
	AsLines    bool     `help:"Read even a .csv file, binary data or a JSON document as lines."`
	Quiet      bool     `short:"q" help:"Print no summary."`
	toolRepositoryFlags
}

func (*filterCmd) Help() string {
	return `A line's ID is its bytes, so case and spaces count. Lines come out in input order, as UTF-8 with LF. Gzip, CRLF, a byte-order mark and UTF-16 with its mark change no ID. Blank lines pass through. Binary data, a JSON document and a line of over 16 MiB stop the filter, with the fix.

A .csv or .tsv file is read as rows, which come out as they came in. All files must have the same header, which is printed on every run unless, on Linux, the output file starts with it already. A key column's value is trimmed. It is no ID if it is empty, a placeholder such as null, \N, N/A or #REF!, or a number that Excel has rounded.

With --key, other input is read as JSON lines. Records without the key pass through, but if the first 100 all lack it, the filter prints none and exits with 4.

An ID is added only after its line is written, so a killed filter loses nothing, though the next may repeat the last lines. A file is synced first. On Linux, a line in a pipe counts once the reader has taken it, so "head -1" marks all that it buffers. A program that starts the filter may wait for its exit before it reads. So if such a program has read nothing after 5 s, lines count as soon as they are in the pipe. A stopping filter waits a second for a slow reader, and leaves up to 16 KiB unmarked. Several filters can share a file opened with >>, or a pipe if no line exceeds 4,096 bytes.

Examples:

	seenlog filter --brokers localhost:9092 --topic seen-urls urls.txt
	seenlog filter -b localhost:9092 -t seen-orders --key order_id orders.csv
	tail -F orders.jsonl | seenlog filter -b localhost:9092 -t seen-orders --key order.id`
}

func (c *filterCmd) Run(ctx context.Context, con *console) error {
	if con.out == os.Stdout && stdoutWasClosed() {
		return errors.New("standard output is closed, so the lines would be marked and lost; to discard them on purpose, use >/dev/null")
	}
	inputs, err := inputsOf(con, c.Files)
	if err != nil {
		return exitError{exitBadInput, err}
	}
	opts, err := c.options(con, inputs)
	if err != nil {
		return err
	}
	store, closeStore, err := c.openStore(ctx, con)
	if err != nil {
		return err
	}
	defer closeStore()

	summary, err := filter.Run(ctx, store, opts, inputs, con.out)
	c.summarise(con, summary, slices.ContainsFunc(inputs, opts.IsCSV))
	if _, refused := errors.AsType[lines.FormatError](err); refused {
		err = fmt.Errorf("%w (--as-lines skips this check)", err)
	}
	if _, bad := errors.AsType[*lines.Error](err); bad {
		return exitError{exitBadInput, err}
	}
	return err
}

func (c *filterCmd) options(con *console, inputs []lines.Input) (filter.Options, error) {
	opts := filter.Options{
		Key: c.Key, RequireID: c.RequireID, IDOptional: c.IDOptional, CSV: c.CSV, AsLines: c.AsLines,
		Warn: func(message string) { con.notef("%s", message) },
	}
	if c.Header {
		opts.Header = filter.HasHeader
	} else if c.NoHeader {
		opts.Header = filter.NoHeader
	}
	if separator := []rune(strings.Replace(c.Separator, `\t`, "\t", 1)); len(separator) == 1 && !strings.ContainsRune("\"\r\n\uFFFD", separator[0]) {
		opts.Separator = separator[0]
	}
	switch {
	case c.Separator != "" && opts.Separator == 0:
		return opts, usageErrorf(`--separator takes one character other than a quote, or \t, not %s`, printable(c.Separator))
	case c.RequireID && len(c.Key) == 0:
		return opts, usageErrorf("--require-id needs --key: without one, every line is its own ID")
	case c.IDOptional && (c.RequireID || len(c.Key) == 0):
		return opts, usageErrorf("--id-optional needs --key, and contradicts --require-id")
	case c.CSV && c.AsLines:
		return opts, usageErrorf("give --csv or --as-lines, not both")
	case c.NoHeader && len(c.Key) > 0:
		return opts, usageErrorf("--key names a column of the header, so it cannot go with --no-header")
	case (c.Header || c.NoHeader || c.Separator != "") && !slices.ContainsFunc(inputs, opts.IsCSV):
		return opts, usageErrorf("--header, --no-header and --separator are for CSV; give --csv too")
	}
	allCSV := !slices.ContainsFunc(inputs, func(input lines.Input) bool { return !opts.IsCSV(input) })
	for _, path := range c.Key {
		if _, err := eventid.FromJSON(path); err != nil && !allCSV {
			return opts, usageErrorf("--key: %w", err)
		}
	}
	return opts, nil
}

func (c *filterCmd) summarise(con *console, s filter.Summary, isCSV bool) {
	noun := "line"
	if isCSV {
		noun = "row"
	}
	if !c.Quiet {
		text := fmt.Sprintf("%s: %d new, %s", count(s.Lines(), noun), s.New, count(s.Duplicates, "duplicate"))
		if s.Blank > 0 {
			text += fmt.Sprintf(", %d blank", s.Blank)
		}
		if s.WithoutID > 0 {
			text += fmt.Sprintf(", %d without an ID", s.WithoutID)
		}
		con.notef("%s", text)
	}
	if !isCSV && len(c.Key) > 0 && s.WithoutID > 0 && s.New+s.Duplicates == 0 {
		con.notef(`no record had an ID at --key %s; case matters, and a dot in a name is written \.`, strings.Join(c.Key, " --key "))
	}
	if s.Unstored > 0 {
		con.notef("%s may be printed again: Kafka did not confirm the add", count(s.Unstored, noun))
	}
}
