package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/cli/filter"
	"github.com/seenlog/seenlog/internal/cli/lines"
)

type filterCmd struct {
	Files     []string `arg:"" optional:"" name:"file" help:"Files to read in order; none, or -, means standard input."`
	Key       []string `short:"k" sep:"none" placeholder:"FIELD" help:"Read JSON lines, and take the ID from this field, such as order.id or items.0.id; repeat it for an ID of several parts."`
	RequireID bool     `name:"require-id" help:"Stop at a record without an ID, instead of printing it."`
	AsLines   bool     `help:"Read even what looks like an archive or a JSON document as lines."`
	Quiet     bool     `short:"q" help:"Print no summary."`
	repositoryFlags
}

func (*filterCmd) Help() string {
	return `Lines come out in input order. An ID is added only after its line is written, so a killed filter loses nothing. Blank lines pass through, and so do records without the key unless you give --require-id. Input may be in gzip or bzip2.

Examples:

	seenlog filter --brokers localhost:9092 --topic seen-urls urls.txt
	tail -F orders.jsonl | seenlog filter -b localhost:9092 -t seen-orders --key order.id`
}

func (c *filterCmd) Run(ctx context.Context, con *console) error {
	opts, err := c.options(con)
	if err != nil {
		return err
	}
	if con.out == os.Stdout && stdoutWasClosed() {
		return errors.New("standard output is closed, so the lines would be marked and lost; to discard them on purpose, use >/dev/null")
	}
	inputs, err := inputsOf(con, c.Files)
	if err != nil {
		return exitError{exitBadInput, err}
	}
	repo, err := c.open(ctx, con)
	if err != nil {
		return err
	}
	defer closeRepository(con, repo)

	store, err := c.within(repo)
	if err != nil {
		return err
	}
	summary, err := filter.Run(ctx, store, opts, inputs, con.out)
	c.summarise(con, summary)
	if _, refused := errors.AsType[lines.FormatError](err); refused {
		err = fmt.Errorf("%w (--as-lines skips this check)", err)
	}
	if _, bad := errors.AsType[*lines.Error](err); bad {
		return exitError{exitBadInput, err}
	}
	return err
}

func (c *filterCmd) options(con *console) (filter.Options, error) {
	opts := filter.Options{RequireID: c.RequireID, AsLines: c.AsLines, Warn: func(message string) { con.notef("%s", message) }}
	if c.RequireID && len(c.Key) == 0 {
		return opts, usageErrorf("--require-id needs --key: without one, every line is its own ID")
	}
	for _, path := range c.Key {
		part, err := eventid.FromJSON(path)
		if err != nil {
			return opts, usageErrorf("--key: %w", err)
		}
		opts.Key = append(opts.Key, part)
	}
	return opts, nil
}

func (c *filterCmd) summarise(con *console, s filter.Summary) {
	if !c.Quiet {
		text := fmt.Sprintf("%s: %d new, %s", count(s.Lines(), "line"), s.New, count(s.Duplicates, "duplicate"))
		if s.Blank > 0 {
			text += fmt.Sprintf(", %d blank", s.Blank)
		}
		if s.WithoutID > 0 {
			text += fmt.Sprintf(", %d without an ID", s.WithoutID)
		}
		con.notef("%s", text)
	}
	if len(c.Key) > 0 && s.WithoutID > 0 && s.New+s.Duplicates == 0 {
		con.notef(`no record had an ID at --key %s; case matters, and a dot in a name is written \.`, strings.Join(c.Key, " --key "))
	}
	if s.Unstored > 0 {
		con.notef("%s may be printed again: Kafka did not confirm the add", count(s.Unstored, "line"))
	}
}
