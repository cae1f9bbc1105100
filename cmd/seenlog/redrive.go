package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/internal/redrive"
	"github.com/seenlog/seenlog/repository"
)

// mostHeldNotes bounds the letters that are named without --list.
const mostHeldNotes = 10

type redriveCmd struct {
	From string `required:"" placeholder:"TOPIC" help:"The dead-letter topic."`
	To   string `placeholder:"TOPIC" help:"Send the letters here, instead of to their sources."`
	Yes  bool   `help:"Really do it."`
	List bool   `help:"Print each letter too."`
	JSON bool   `help:"Print JSON, an object on each line."`

	KeepTimestamp bool `help:"Give each event its first timestamp; by default, the present time."`

	RepeatForOtherGroups bool `help:"Send a letter to its source although other groups read that, and so get the event again."`
	RepeatWithoutReceipt bool `help:"Send a letter although its receipt may have been deleted or never written, and so perhaps a second time."`

	Source    string   `group:"letters" placeholder:"TOPIC" help:"Only those from this topic."`
	Group     string   `group:"letters" placeholder:"GROUP" help:"Only those that this consumer group set aside."`
	ID        []string `group:"letters" name:"id" sep:"none" placeholder:"ID" help:"Only those with this ID; repeatable."`
	Error     string   `group:"letters" placeholder:"TEXT" help:"Only those whose error contains this text."`
	Since     string   `group:"letters" placeholder:"TIME|DURATION" help:"Only those set aside from this time on, such as 2026-03-01T09:00:00Z, or in the last 90m."`
	Limit     *int     `group:"letters" placeholder:"N" help:"Stop after so many."`
	Conflicts bool     `group:"letters" help:"Also those whose ID was stored for another payload."`
	connectionFlags
}

type shownLetter struct {
	Time      time.Time `json:"time"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	jsonID
	Source string `json:"source,omitempty"`
	Group  string `json:"group,omitempty"`
	Error  string `json:"error,omitempty"`
	To     string `json:"to,omitempty"`
	Held   string `json:"held,omitempty"`
}

type redriveSummary struct {
	From     string           `json:"from"`
	DryRun   bool             `json:"dry_run"`
	Sent     int64            `json:"sent"`
	SentTo   map[string]int64 `json:"sent_to"`
	Held     int64            `json:"held"`
	Earlier  int64            `json:"sent_earlier"`
	Filtered int64            `json:"filtered_out"`
}

func (*redriveCmd) Help() string {
	return `Sends each letter to the partition that it came from, with its key, value and own headers. A letter is sent once, however often this is run or interrupted: the topic FROM-redriven keeps a receipt for each. Without --yes it only shows what it would do.

Examples:

	seenlog redrive -b localhost:9092 --from orders-dead --list
	seenlog redrive -b localhost:9092 --from orders-dead --group billing --error timeout --yes`
}

func (c *redriveCmd) Run(ctx context.Context, con *console, parsed *kong.Context) error {
	cfg, err := c.redriveConfig(con, parsed)
	if err != nil {
		return err
	}
	held := 0
	cfg.OnLetter = func(l redrive.Letter, to string, reason error) error {
		if c.List {
			return c.show(con, l, to, reason)
		}
		if reason != nil && held < mostHeldNotes {
			held++
			con.notef("the letter at %d@%d is held back: %v", l.Partition, l.Offset, reason)
		}
		return nil
	}
	done, err := redrive.Run(ctx, cfg)
	summary := redriveSummary{From: c.From, DryRun: !c.Yes, SentTo: done.Sent, Held: done.Held, Earlier: done.Earlier, Filtered: done.Filtered}
	for _, n := range done.Sent {
		summary.Sent += n
	}
	if err != nil {
		if c.Yes && summary.Sent > 0 {
			con.notef("stopped after %s; it is safe to run this again", count(summary.Sent, "letter"))
		}
		return err
	}
	if done.Unknown > 0 {
		con.notef("the filter left out %s for lack of a header, as when one was cut to fit", count(done.Unknown, "letter"))
	}
	if err := c.report(con, summary); err != nil || done.Held == 0 {
		return err
	}
	return errAnswerIsNo
}

func (c *redriveCmd) redriveConfig(con *console, parsed *kong.Context) (cfg redrive.Config, err error) {
	// An unset variable in --group "$GROUP" must not come to mean every letter.
	for _, step := range parsed.Path {
		if flag := step.Flag; flag != nil && (parsed.FlagValue(flag) == "" || flag.Name == "id" && slices.Contains(c.ID, "")) {
			return cfg, usageErrorf("--%s must not be empty", flag.Name)
		}
	}
	switch {
	case len(redrive.ReceiptTopic(c.From)) > redrive.MaxTopicLength:
		return cfg, usageErrorf("--from is too long for its receipts to have a topic named after it")
	case c.To == c.From, c.To == redrive.ReceiptTopic(c.From):
		return cfg, usageErrorf("--to must be neither the dead-letter topic nor that of its receipts")
	case c.Limit != nil && *c.Limit < 1:
		return cfg, usageErrorf("--limit must be at least 1, not %d", *c.Limit)
	}
	cfg = redrive.Config{
		From: c.From, To: c.To, Conflicts: c.Conflicts, KeepTimestamp: c.KeepTimestamp, DryRun: !c.Yes, Timeout: c.Timeout,
		RepeatForOtherGroups: c.RepeatForOtherGroups, RepeatWithoutReceipt: c.RepeatWithoutReceipt,
		Filter: redrive.Filter{Source: c.Source, Group: c.Group, Error: c.Error},
	}
	if c.Limit != nil {
		cfg.Limit = *c.Limit
	}
	for _, id := range c.ID {
		cfg.Filter.IDs = append(cfg.Filter.IDs, id, repository.FitID(id)) // a long one by its text, or as --list shows it
	}
	if c.Since != "" {
		cfg.Filter.Since, err = parseSince(c.Since, time.Now())
		if err != nil {
			return cfg, err
		}
	}
	merged, err := c.readerProperties()
	if err != nil {
		return cfg, err
	}
	cfg.Clients, _, err = c.franzClients(con, merged)
	return cfg, err
}

func (c *redriveCmd) show(con *console, l redrive.Letter, to string, held error) error {
	shown := shownLetter{
		Time: l.Time.UTC(), Partition: l.Partition, Offset: l.Offset, jsonID: newJSONID(l.ID),
		Source: l.Source.Topic, Group: l.Group, Error: l.Error, To: to,
	}
	fate := "to " + to
	if held != nil {
		shown.Held, fate = held.Error(), "held back: "+held.Error()
	}
	if c.JSON {
		return con.printJSON(shown)
	}
	return con.printf("%s\t%d@%d\t%s\t%s\t%s\t%s\n",
		formatTime(l.Time), l.Partition, l.Offset, printable(l.ID), printable(l.Group), printable(l.Error), escapeControls(fate))
}

func (c *redriveCmd) report(con *console, s redriveSummary) error {
	if c.JSON {
		return con.printJSON(s)
	}
	var topics []string
	for _, topic := range slices.Sorted(maps.Keys(s.SentTo)) {
		topics = append(topics, fmt.Sprintf("%d to %s", s.SentTo[topic], printable(topic)))
	}
	text := count(s.Sent, "letter")
	if len(topics) > 0 {
		text += " (" + strings.Join(topics, ", ") + ")"
	}
	text += fmt.Sprintf("; %d sent earlier, %d filtered out, %d held back", s.Earlier, s.Filtered, s.Held)
	if c.Yes {
		return con.printf("sent %s\n", text)
	}
	return con.printf("would send %s; add --yes to go ahead\n", text)
}
