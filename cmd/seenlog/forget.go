package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/seenlog/seenlog/internal/record"
	engine "github.com/seenlog/seenlog/internal/relay"
	"github.com/seenlog/seenlog/repository"
)

type forgetCmd struct {
	Since string `xor:"point" placeholder:"TIME|DURATION" help:"Forget what was added from this time on, such as 2026-03-01T09:00:00Z, or in the last 90m."`
	Cut   string `xor:"point" placeholder:"GROUP[:EPOCH]" help:"Forget what was added after this barrier cut; by default, the group's latest."`
	Yes   bool   `help:"Really do it."`
	List  bool   `help:"Print each ID too."`
	JSON  bool   `help:"Print JSON, an object on each line."`
	topicFlags
	scopeFlags
}

// cutPoint is a barrier cut, with the state topic's offsets in it.
type cutPoint struct {
	group       string
	epoch       int64
	triggeredAt time.Time
	offsets     map[int32]int64
}

type forgetSummary struct {
	Topic      string        `json:"topic"`
	Scope      scopeName     `json:"scope,omitempty"`
	DryRun     bool          `json:"dry_run"`
	Since      time.Time     `json:"since,omitzero"`
	Group      string        `json:"group,omitempty"`
	Epoch      *int64        `json:"epoch,omitempty"`
	IDs        int64         `json:"ids"`
	UpperBound bool          `json:"upper_bound"`
	Truncated  bool          `json:"truncated"`
	Ranges     []offsetRange `json:"ranges"`

	point string // in words
}

type offsetRange struct {
	Partition int   `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
}

func (*forgetCmd) Help() string {
	return `Removes every ID that was added after a point, so that a rewound consumer handles those events again. It keeps to the IDs of --scope, and without that to the IDs that have no scope. Stop the consumers first. Without --yes it only shows what it would do.

On an exactly-once relay's topic, --since goes by when each first copy was read. The relay can go on running. To copy those events again, stop it, forget, and reset its group's offsets.

Examples:

	seenlog forget -b localhost:9092 -t seen-orders --since 2h --list
	seenlog forget -b localhost:9092 -t seen-orders --cut nightly:7 --yes`
}

func (c *forgetCmd) Run(ctx context.Context, con *console) error {
	summary := forgetSummary{Topic: c.Topic, Scope: c.Scope, DryRun: !c.Yes, Ranges: []offsetRange{}}
	opts := repository.ForgetOptions{DryRun: !c.Yes}
	var cut cutPoint
	var err error
	switch {
	case c.Cut != "":
		cut, err = c.findCut(ctx, con)
		opts.Offsets, summary.Group, summary.Epoch = cut.offsets, cut.group, &cut.epoch
		summary.point = fmt.Sprintf("after cut %s:%d", printable(cut.group), cut.epoch)
	case c.Since != "":
		opts.Since, err = parseSince(c.Since, time.Now())
		summary.Since, summary.point = opts.Since, "since "+formatTime(opts.Since)
	default:
		err = usageErrorf("name a point, with --since or --cut (see --help)")
	}
	if err != nil {
		return err
	}
	if c.List {
		opts.OnID = func(id string) error {
			if c.JSON {
				return con.printJSON(newJSONID(id))
			}
			return con.printf("%s\n", printable(id))
		}
	}

	forgotten, err := c.forget(ctx, con, opts)
	switch {
	case errors.Is(err, repository.ErrBadPoint):
		return usageErrorf("%w\nthe cut must cover the whole state topic; or go by its time, with --since %s", err, formatTime(cut.triggeredAt))
	case err != nil:
		if c.Yes && (forgotten.To != nil || forgotten.IDs > 0) {
			con.notef("stopped after %s; it is safe to run this again, from the same point: %s", count(forgotten.IDs, "ID"), summary.point)
		}
		return err
	}
	return c.report(con, summary, forgotten)
}

func (c *forgetCmd) forget(ctx context.Context, con *console, opts repository.ForgetOptions) (repository.Forgotten, error) {
	if err := c.checkStateTopic(ctx, con); isRelayTopic(err) {
		return c.forgetOnRelay(ctx, con, opts)
	} else if err != nil {
		return repository.Forgotten{}, err
	}
	open, flags := c.openExisting, []configFlags{noWindow}
	if opts.DryRun {
		open, flags = c.open, append(flags, readOnly{})
	}
	repo, err := open(ctx, con, flags...)
	if err != nil {
		return repository.Forgotten{}, err
	}
	defer closeRepository(con, repo)
	store, err := c.within(repo)
	if err != nil {
		return repository.Forgotten{}, err
	}
	return store.Forget(ctx, opts)
}

func (c *forgetCmd) forgetOnRelay(ctx context.Context, con *console, opts repository.ForgetOptions) (forgotten repository.Forgotten, err error) {
	if c.Cut != "" {
		return forgotten, usageErrorf("%s is an exactly-once relay's topic, which no cut covers; give --since", printable(c.Topic))
	}
	err = c.withRelayOnDisk(ctx, con, c.Scope, func(tool *engine.Tool, dir string) error {
		forgotten.IDs, err = tool.Forget(ctx, dir, opts.Since, opts.DryRun, func(held engine.Held) error {
			if opts.OnID == nil {
				return nil
			}
			return opts.OnID(record.NameOf(held.ID))
		})
		return err
	})
	return forgotten, err
}

func (c *forgetCmd) report(con *console, summary forgetSummary, forgotten repository.Forgotten) error {
	summary.IDs, summary.UpperBound, summary.Truncated = forgotten.IDs, forgotten.UpperBound, forgotten.Truncated
	for p, from := range forgotten.From {
		summary.Ranges = append(summary.Ranges, offsetRange{p, from, forgotten.To[p]})
	}
	if summary.Truncated {
		con.notef("records after that point may have left the topic; restart the replicas, which can still hold their IDs")
	}
	if c.JSON {
		return con.printJSON(summary)
	}
	ids := count(summary.IDs, "ID")
	if summary.UpperBound {
		ids = "up to " + ids
	}
	if c.Scope != "" {
		ids += " of scope " + printable(string(c.Scope))
	}
	if c.Yes {
		return con.printf("forgot %s added %s\n", ids, summary.point)
	}
	return con.printf("would forget %s added %s; add --yes to go ahead\n", ids, summary.point)
}

// parseSince takes a time only with its zone: a guess could be hours off.
func parseSince(text string, now time.Time) (time.Time, error) {
	since, err := time.Parse(time.RFC3339, text)
	if ago, notDuration := time.ParseDuration(text); notDuration == nil {
		since, err = now.Add(-ago), nil
	}
	switch {
	case err != nil:
		return since, usageErrorf("--since %s is neither a duration, such as 90m or 48h, nor a time with its zone, such as 2026-03-01T09:00:00Z", printable(text))
	case since.After(now):
		return since, usageErrorf("--since %s is in the future", printable(text))
	}
	// No record is older than 1970, and the zero time would mean "not set".
	return time.UnixMilli(max(0, since.UnixMilli())).UTC(), nil
}
