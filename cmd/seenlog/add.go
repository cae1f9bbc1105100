package main

import (
	"context"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/repository"
)

type addCmd struct {
	idQuestion
	topicFlags
	toolReplicaFlags
	writerFlags
}

func (*addCmd) Help() string {
	return `Prints "added" or "duplicate" for each ID. Exits with 0 if this command was the first to add every one of them, and with 1 if any was a duplicate. A placeholder such as null, undefined or the nil UUID is refused. To do some work once for an ID, use "seenlog run", which marks the ID only when the work has succeeded.

Example:

	seenlog add -b localhost:9092 -t seen-orders order-17 order-18`
}

func (c *addCmd) Run(ctx context.Context, con *console) error {
	texts, err := c.texts()
	if err != nil {
		return err
	}
	if err := c.checkPlaceholders(); err != nil {
		return err
	}
	replica := c.window(ctx, con)
	repo, err := c.open(ctx, con, c.writerFlags, replica, keptTTL{replica.window})
	if isRelayTopic(err) {
		return usageErrorf(`%s is an exactly-once relay's topic, where only a record can be the first with its ID; `+
			`to have IDs dropped, give lines such as {"id":"order-17"} to "seenlog import"`, printable(c.Topic))
	}
	if err != nil {
		return err
	}
	defer closeRepository(con, repo)

	store, err := c.within(repo)
	if err != nil {
		return err
	}
	ids := make([]string, len(texts))
	for i, text := range texts {
		ids[i] = repository.FitID(text)
	}
	won, err := store.AddBatch(ctx, ids)
	if err != nil {
		return err
	}
	return c.answer(con, texts, won, "added", "duplicate", nil)
}

// checkPlaceholders looks at each argument, since an ID of several parts would hide one.
func (c *addCmd) checkPlaceholders() error {
	each := idArguments{IDs: c.IDs, Base64: c.Base64}
	texts, err := each.texts()
	if err != nil {
		return err
	}
	return refusePlaceholders(texts...)
}

// refusePlaceholders is for commands that mark IDs. The others take a placeholder, so that a stored one can be found and removed.
func refusePlaceholders(texts ...string) error {
	for _, text := range texts {
		if eventid.IsPlaceholder(text) {
			return usageErrorf("%s is what a program writes when it has no ID, and would make every later one a duplicate; "+
				"check where the ID comes from", printable(text))
		}
	}
	return nil
}
