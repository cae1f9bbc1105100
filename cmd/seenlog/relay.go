package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/internal/identify"
)

type relayCmd struct {
	From   []string `required:"" sep:"none" placeholder:"TOPIC" help:"The topic to copy; repeatable, and all share one window of IDs."`
	To     string   `required:"" placeholder:"TOPIC" help:"The topic to write; if missing, it is created with as many partitions."`
	Group  string   `required:"" placeholder:"GROUP" help:"The consumer group; relays that share it share the work."`
	Listen string   `placeholder:"HOST:PORT" help:"Serve /metrics and /readyz here, such as 127.0.0.1:9464; by default, nothing listens."`

	idFlags
	RequireID  bool   `group:"id" name:"require-id" help:"Stop at a record without an ID, instead of copying it."`
	DeadLetter string `group:"id" placeholder:"TOPIC" help:"With --require-id, put such a record in this topic, and go on."`

	NeverRecreated bool `help:"Promise that the source is never deleted and created again, which Kafka before 2.8 cannot show."`
	exactlyOnceFlags
	sharingFlags
	repositoryFlags
}

// sharingFlags are for commands that look for a second consumer group.
type sharingFlags struct {
	SharedState bool `group:"repository" env:"SEENLOG_SHARED_STATE" help:"Use IDs that another consumer group has used, on purpose; a renamed group needs this once."`
}

func (*relayCmd) Help() string {
	return `A reader of committed records sees each ID once, whichever partitions its copies are in, and whatever crashes. Copies keep their partition, order, key, headers and timestamp. The ID's parts are joined in the order of their flags, and a record that lacks one is copied unless you give --require-id. --topic holds the IDs, for 168h unless --ttl says otherwise. To scale, run the same command again. The relay runs until SIGINT or SIGTERM.

--at-least-once copies without transactions, with the IDs in a repository. So does a relay whose --topic is a state topic already.

Examples:

	seenlog relay -b localhost:9092 --topic orders-ids --from orders --to orders-unique --group orders-relay
	seenlog relay -b localhost:9092 -t ids --from east --from west --to unique --group relay --id-preset cloudevents
	seenlog relay -b localhost:9092 -t orders-seen --from orders --to orders-unique --group relay --at-least-once`
}

func (c *relayCmd) Run(ctx context.Context, con *console, parsed *kong.Context) error {
	if err := c.check(); err != nil {
		return err
	}
	rule, err := c.idRule(con, parsed)
	if err != nil {
		return err
	}
	mode, err := c.modeByFlags(parsed)
	if err != nil {
		return err
	}
	// A port that is taken should fail before a long replay, not after it.
	var listener net.Listener
	if c.Listen != "" {
		if listener, err = net.Listen("tcp", c.Listen); err != nil {
			return usageErrorf("--listen: %w", err)
		}
		defer listener.Close()
	}
	if mode == eitherMode {
		if mode, err = c.modeByTopic(ctx, con); err != nil {
			return err
		}
	}
	if mode == exactlyOnce {
		if err := c.checkRepositoryFlags(con, parsed); err != nil {
			return err
		}
		return c.runExactlyOnce(ctx, con, rule, isChosen(parsed, "partitions"), listener)
	}
	if !c.AtLeastOnce {
		con.notef("copying at least once, since %s is a repository's state topic; for exactly once, name a new --topic", printable(c.Topic))
	}
	return c.runAtLeastOnce(ctx, con, rule, listener)
}

func (c *relayCmd) check() error {
	switch {
	case slices.Contains(c.From, "") || c.To == "" || strings.TrimSpace(c.Group) == "":
		return usageErrorf("--from, --to and --group must not be empty")
	case slices.Contains(c.From, c.To) || slices.Contains(c.From, c.Topic) || c.Topic == c.To:
		return usageErrorf("--from, --to and --topic must be three different topics")
	case c.IDOptional && c.RequireID:
		return usageErrorf("--id-optional and --require-id contradict each other; give one")
	case c.DeadLetter != "" && !c.RequireID:
		return usageErrorf("--dead-letter takes the records that --require-id refuses; give both")
	case slices.Contains(append([]string{c.To, c.Topic}, c.From...), c.DeadLetter):
		return usageErrorf("--dead-letter must be a topic of its own")
	}
	return nil
}

func (c *relayCmd) announce(con *console, listener net.Listener) {
	if listener != nil {
		con.notef("serving http://%s/metrics and /readyz", listener.Addr())
	}
	con.notef("copying %s to %s", printable(strings.Join(c.From, ", ")), printable(c.To))
}

// relayCounts are what either relay has done.
type relayCounts struct{ copied, duplicates, withoutID, deadLettered, timestampsChanged int64 }

func (c *relayCmd) summarise(con *console, n relayCounts) {
	verb := "dropped"
	if c.Observe {
		verb = "among them"
	}
	text := fmt.Sprintf("copied %s, %s %s", count(n.copied, "record"), verb, count(n.duplicates, "duplicate"))
	if n.withoutID > 0 {
		text += fmt.Sprintf("; %s had no ID", count(n.withoutID, "record"))
	}
	if n.deadLettered > 0 {
		text += fmt.Sprintf(", and %d went to %s", n.deadLettered, printable(c.DeadLetter))
	}
	if n.timestampsChanged > 0 {
		text += fmt.Sprintf("; %s changed", count(n.timestampsChanged, "timestamp"))
	}
	con.notef("%s", text)
}

// withExitCode marks the errors that a record's ID causes as bad input.
func (c *relayCmd) withExitCode(err error) error {
	switch {
	case errors.Is(err, identify.ErrNoID) && c.RequireID && c.DeadLetter == "":
		return exitError{exitBadInput, errors.Join(err, errors.New("correct the ID's flags, or set such records aside with --dead-letter TOPIC"))}
	case errors.Is(err, identify.ErrNoID), errors.Is(err, identify.ErrKeyReused):
		return exitError{exitBadInput, err}
	}
	return err
}
