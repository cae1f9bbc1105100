package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/backup"
	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/internal/machine"
	engine "github.com/seenlog/seenlog/internal/relay"
	"github.com/seenlog/seenlog/repository"
)

type exportCmd struct {
	topicFlags
	scopeFlags
	toolWindowFlags
}

func (*exportCmd) Help() string {
	return `Writes the IDs that a replica would hold if it started now, oldest first, with their scopes and stored results. It covers every scope, unless --scope names one. The replicas can go on running. It fails, after writing the rest, if it had to leave out an ID that a replica may hold.

An exactly-once relay keeps only hashes of its IDs, so its export can go only into another such relay. One shard at a time is kept in the cache directory.

Example:

	seenlog export -b localhost:9092 -t seen-orders >seen-orders.jsonl`
}

func (c *exportCmd) Run(ctx context.Context, con *console) error {
	window := c.window(ctx, con)
	cfg, err := c.config(con, readOnly{}, window, fitsMemory{window})
	onRelay := isRelayTopic(err)
	if err != nil && !onRelay {
		return err
	}
	if con.out == os.Stdout && stdoutWasClosed() {
		return errors.New("standard output is closed, so the export would be lost")
	}
	if onRelay {
		return c.runOnRelay(ctx, con)
	}
	done, err := backup.Export(ctx, backupConfig(cfg, window, c.Scope), con.out)
	if err != nil {
		return err
	}
	con.notef("exported %s%s", count(done.IDs, "ID"), c.Scope.after(" of scope "))
	if done.Unreadable > 0 {
		con.notef("skipped %s that could not be understood", count(done.Unreadable, "record"))
	}
	return checkWhole(con, cfg, window.replicas, done)
}

func (c *exportCmd) runOnRelay(ctx context.Context, con *console) error {
	return c.withRelayOnDisk(ctx, con, c.Scope, func(tool *engine.Tool, dir string) error {
		c.noteUnused(con, tool)
		done, err := backup.ExportRelay(ctx, tool, c.Topic, dir, con.out)
		if err != nil {
			return err
		}
		con.notef("exported %s", count(done.IDs, "ID"))
		if done.Uncommitted > 0 {
			con.notef("left out %s whose first copies the relay has not committed, since a restored relay would drop those", count(done.Uncommitted, "ID"))
		}
		return nil
	})
}

// checkWhole fails an export that left out IDs, unless the replicas are known to have forgotten them too.
func checkWhole(con *console, cfg repository.Config, replicas inspect.Replicas, done backup.Exported) error {
	capacity, ttl := replicas.Window(nil, nil)
	switch known := len(replicas) > 0; {
	case done.Evicted && replicas.Whole(nil):
		return fmt.Errorf("the export is not whole: the topic has more IDs than the %d that this command holds in memory; "+
			"leave out --capacity, or run it where there is more memory", cfg.Capacity)
	case done.Evicted && cfg.Capacity < capacity:
		return fmt.Errorf("the export is not whole: --capacity %d leaves out IDs, and the replicas hold %d; leave the flag out", cfg.Capacity, capacity)
	case known && done.Expired && (ttl == 0 || cfg.TTL < ttl):
		return fmt.Errorf("the export is not whole: --ttl %v leaves out IDs, and the replicas have %s; leave the flag out",
			cfg.TTL, inspect.DescribeWindow(broadcast.Replica{Capacity: capacity, TTL: ttl, OnDisk: replicas.OnDisk()}))
	case done.Evicted:
		con.notef("the topic also has older IDs, which the replicas' capacity of %d has pushed out of the window; Dir (--state-dir) would keep them", capacity)
	}
	return nil
}

// fitsMemory refuses the capacity that a repository would, for commands that hold a window without one.
// Where the command must hold every ID, it takes all that fits.
type fitsMemory struct{ window *toolWindow }

func (f fitsMemory) apply(cfg *repository.Config) error {
	if f.window.isWhole() {
		const peakBytesPerID = 128 // with a note, while the table doubles
		cfg.Capacity = int(min(maxCapacity, machine.Memory()/peakBytesPerID))
		return nil
	}
	trial, err := repository.NewMemory(repository.Config{Capacity: cfg.Capacity})
	if err != nil {
		return err
	}
	return trial.Close()
}

func backupConfig(cfg repository.Config, window *toolWindow, scope scopeName) backup.Config {
	return backup.Config{Topic: existingTopic(cfg), Capacity: cfg.Capacity, Grows: window.isWhole(), TTL: cfg.TTL, Scope: string(scope)}
}

// after returns the words and the name, or nothing if no scope was named.
func (s scopeName) after(words string) string {
	if s == "" {
		return ""
	}
	return words + printable(string(s))
}
