package main

import (
	"context"
	"errors"
	"os"

	"github.com/seenlog/seenlog/internal/cli/backup"
	"github.com/seenlog/seenlog/repository"
)

type exportCmd struct {
	topicFlags
	scopeFlags
	windowFlags
}

func (*exportCmd) Help() string {
	return `Writes the IDs that a process would hold if it started now with this capacity and TTL, oldest first, with their scopes and stored results. It covers every scope, unless --scope names one. The replicas can go on running.

Example:

	seenlog export -b localhost:9092 -t seen-orders --capacity 20000000 >seen-orders.jsonl`
}

func (c *exportCmd) Run(ctx context.Context, con *console) error {
	cfg, err := c.config(con, c.windowFlags, fitsMemory{})
	if err != nil {
		return err
	}
	if con.out == os.Stdout && stdoutWasClosed() {
		return errors.New("standard output is closed, so the export would be lost")
	}
	done, err := backup.Export(ctx, backupConfig(cfg, c.Scope), con.out)
	if err != nil {
		return err
	}
	con.notef("exported %s%s", count(done.IDs, "ID"), c.Scope.after(" of scope "))
	if done.Evicted {
		con.notef("the topic has more IDs than a capacity of %d holds, so the oldest are left out; give the replicas' --capacity, or more", c.Capacity)
	}
	if done.Unreadable > 0 {
		con.notef("skipped %s that could not be understood", count(done.Unreadable, "record"))
	}
	return nil
}

// fitsMemory refuses the capacity that a repository would, for commands that hold a window without one.
type fitsMemory struct{}

func (fitsMemory) apply(cfg *repository.Config) error {
	trial, err := repository.NewMemory(repository.Config{Capacity: cfg.Capacity})
	if err != nil {
		return err
	}
	return trial.Close()
}

func backupConfig(cfg repository.Config, scope scopeName) backup.Config {
	return backup.Config{Topic: existingTopic(cfg), Capacity: cfg.Capacity, TTL: cfg.TTL, Scope: string(scope)}
}

// after returns the words and the name, or nothing if no scope was named.
func (s scopeName) after(words string) string {
	if s == "" {
		return ""
	}
	return words + printable(string(s))
}
