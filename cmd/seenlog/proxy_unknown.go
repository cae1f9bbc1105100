package main

import (
	"context"
	"slices"
	"time"

	"github.com/seenlog/seenlog/repository"
)

type unknownCmd struct {
	IDs  []string `arg:"" optional:"" name:"id" help:"With --free, the IDs as they are listed."`
	Free bool     `help:"Let a retry of these keys reach the service. Only where the service shows that nothing happened."`
	JSON bool     `name:"json" help:"Print a JSON object for each key."`

	topicFlags
	scopeFlags
	toolReplicaFlags
}

func (*unknownCmd) Help() string {
	return `Lists the requests that were started and never answered, oldest first: their proxy was killed, or the service cut them off or took too long. Each line has the ID, the time and what is known of the request. Their retries get outcome_unknown until they are freed. It may wait for a lease term, to tell them from running ones.

With --free it prints "freed" for each ID, or "kept" if its outcome is not unknown, and then exits with 1.

Examples:

	seenlog unknown -b localhost:9092 -t api-keys --json
	seenlog unknown -b localhost:9092 -t api-keys --free http:9f2c...`
}

// abandonedStore is a repository or one of its scopes.
type abandonedStore interface {
	Abandoned(ctx context.Context) ([]repository.AbandonedWork, error)
	Remove(ctx context.Context, id string) (bool, error)
}

func (c *unknownCmd) Run(ctx context.Context, con *console) error {
	if c.Free != (len(c.IDs) > 0) {
		return usageErrorf("give --free and the IDs to free, or neither to list them")
	}
	repo, err := c.openExisting(ctx, con, c.window(ctx, con))
	if err != nil {
		return err
	}
	defer closeRepository(con, repo)
	var store abandonedStore = repo
	if c.Scope != "" {
		if store, err = repo.Scope(string(c.Scope)); err != nil {
			return err
		}
	}
	abandoned, err := store.Abandoned(ctx)
	if err != nil {
		return err
	}
	if c.Free {
		return c.free(ctx, con, store, abandoned)
	}
	return c.list(con, abandoned)
}

func (c *unknownCmd) list(con *console, abandoned []repository.AbandonedWork) error {
	for _, work := range abandoned {
		started := work.Started.UTC().Format(time.RFC3339)
		object := map[string]any{"id": work.ID, "started": started, "note": work.Note}
		if err := c.print(con, object, "%s\t%s\t%s\n", printable(work.ID), started, printable(work.Note)); err != nil {
			return err
		}
	}
	con.notef("%s with an unknown outcome", count(len(abandoned), "key"))
	return nil
}

// free keeps a key that has got its response since it was listed, since removing that would let a retry charge again.
func (c *unknownCmd) free(ctx context.Context, con *console, store abandonedStore, abandoned []repository.AbandonedWork) error {
	unknown := map[string]bool{}
	for _, work := range abandoned {
		unknown[work.ID] = true
	}
	var answer error
	for n, id := range c.IDs {
		if slices.Index(c.IDs, id) < n { // by now a retry may have run under it
			continue
		}
		word := "freed"
		if !unknown[id] {
			word, answer = "kept", errAnswerIsNo
		} else if _, err := store.Remove(ctx, id); err != nil {
			return err
		}
		if err := c.print(con, map[string]any{"id": id, "freed": unknown[id]}, "%s\t%s\n", word, printable(id)); err != nil {
			return err
		}
	}
	if answer != nil {
		con.notef(`only an ID that "seenlog unknown" lists is freed; those start with "http:", and are not the client's keys`)
	}
	return answer
}

func (c *unknownCmd) print(con *console, object any, format string, args ...any) error {
	if c.JSON {
		return con.printJSON(object)
	}
	return con.printf(format, args...)
}
