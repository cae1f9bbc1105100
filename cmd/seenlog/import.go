package main

import (
	"context"
	"errors"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/backup"
	"github.com/seenlog/seenlog/internal/lines"
	engine "github.com/seenlog/seenlog/internal/relay"
)

type importCmd struct {
	Files []string `arg:"" optional:"" name:"file" predictor:"file" help:"Files to read in order; none, or -, means standard input."`
	Check bool     `help:"Only read the files, and say whether they are whole."`
	topicFlags
	scopeFlags
	toolWindowFlags
	writerFlags
}

func (*importCmd) Help() string {
	return `Takes what export wrote, or any lines such as {"id":"order-17"}, oldest first. An ID that is in the window stays as it is, so this is safe to run again. The others count as added now: their TTL starts again. With a TTL, lines whose "added" is older are left out. Without one, a missing topic gets the retention of the one that was exported, and a topic that forgets sooner is refused. Input may be in gzip.

In an exactly-once relay's topic an ID keeps its age, and a line is left out only if the relay has already expired IDs of that age, which it has not before its first start. There, --scope says which scope of a repository's export the lines have. To seed a relay before its first start, first run its command with --prepare: a missing topic is created as a repository's.

Examples:

	seenlog import -b localhost:9092 -t seen-orders seen-orders.jsonl.gz
	redis-cli --scan --pattern 'seen:*' | jq -Rc '{id: ltrimstr("seen:")}' | seenlog import -b localhost:9092 -t seen`
}

func (c *importCmd) Run(ctx context.Context, con *console) error {
	inputs, err := inputsOf(con, c.Files)
	if err != nil {
		return exitError{exitBadInput, err}
	}
	if c.Check {
		err = c.check(ctx, con, inputs)
	} else {
		err = c.store(ctx, con, inputs)
	}
	if _, bad := errors.AsType[*lines.Error](err); bad {
		return exitError{exitBadInput, err}
	}
	if errors.Is(err, backup.ErrShortRetention) {
		return exitError{exitUsage, err}
	}
	return err
}

func (c *importCmd) check(ctx context.Context, con *console, inputs []lines.Input) error {
	ids, err := backup.Check(ctx, inputs, string(c.Scope))
	if err != nil {
		return err
	}
	c.noteSize(con, ids)
	return con.printf("read %s, and found no fault\n", count(ids, "ID"))
}

// noteSize is for where no replica has said how many IDs it holds.
func (c *importCmd) noteSize(con *console, ids int64) {
	if capacity := c.over(nil).Capacity; ids > int64(capacity) {
		con.notef("the input has more IDs than a capacity of %d holds, so replicas need a state directory (Dir, --state-dir)", capacity)
	}
}

func (c *importCmd) store(ctx context.Context, con *console, inputs []lines.Input) error {
	window := c.window(ctx, con)
	cfg, err := c.config(con, c.writerFlags, window, keptTTL{window}, fitsMemory{window})
	if isRelayTopic(err) {
		return c.storeInRelay(ctx, con, inputs)
	}
	if err != nil {
		return err
	}
	into := backupConfig(cfg, window, c.Scope)
	into.Topic.ReadOnly, into.Topic.Create = false, &broadcast.Spec{
		Partitions: cfg.Partitions, ReplicationFactor: cfg.ReplicationFactor, MinRetention: cfg.TTL, Config: cfg.TopicConfig,
	}
	done, err := backup.Import(ctx, into, cfg.Packed, inputs)
	if done.Evictions > 0 && !window.replicas.OnDisk() {
		con.notef("the import exceeds the capacity of %d: it pushed the %s out of the window; "+
			"give the replicas a state directory (Dir, --state-dir), or them and this command a --capacity of %d or more", cfg.Capacity, count(done.Evictions, "oldest ID"), int64(cfg.Capacity)+done.Evictions)
	} else if len(window.replicas) == 0 {
		c.noteSize(con, done.Added+done.Present)
	}
	return c.report(con, done, c.Scope.after(" into scope "), err)
}

func (c *importCmd) storeInRelay(ctx context.Context, con *console, inputs []lines.Input) error {
	return c.withRelayOnDisk(ctx, con, "", func(tool *engine.Tool, dir string) error {
		c.noteUnused(con, tool)
		done, err := backup.ImportRelay(ctx, tool, dir, string(c.Scope), inputs)
		return c.report(con, done, c.Scope.after(" of scope "), err)
	})
}

func (c *importCmd) report(con *console, done backup.Imported, scope string, err error) error {
	if err != nil {
		if done.Added > 0 {
			con.notef("stopped after %s; it is safe to run this again", count(done.Added, "ID"))
		}
		return err
	}
	return con.printf("imported %s%s; %d already there, %d expired\n", count(done.Added, "ID"), scope, done.Present, done.Expired)
}
