package main

import (
	"context"
	"time"
)

type clearCmd struct {
	Yes bool `help:"Really do it."`
	topicFlags
}

func (*clearCmd) Help() string {
	return `Every process on the topic forgets every ID, so anything that arrives again is handled again.

Example:

	seenlog clear -b localhost:9092 -t seen-orders --yes`
}

func (c *clearCmd) Run(ctx context.Context, con *console) error {
	if !c.Yes {
		return usageErrorf("this makes every process on %s forget every ID; add --yes to go ahead", printable(c.Topic))
	}
	// What is about to be cleared need not be replayed.
	repo, err := c.openExisting(ctx, con, windowFlags{Capacity: 1, TTL: time.Millisecond}) // no ID need be replayed
	if err != nil {
		return err
	}
	defer closeRepository(con, repo)

	if err := repo.Clear(ctx); err != nil {
		return err
	}
	return con.printf("cleared\t%s\n", printable(c.Topic))
}
