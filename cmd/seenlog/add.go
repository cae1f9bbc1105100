package main

import "context"

type addCmd struct {
	idArguments
	topicFlags
	windowFlags
	writerFlags
}

func (*addCmd) Help() string {
	return `Prints "added" or "duplicate" for each ID. Exits with 0 if this command was the first to add every one of them, and with 1 if any was a duplicate.

Example:

	seenlog add -b localhost:9092 -t seen-reports "report-$(date +%F)" && send-report`
}

func (c *addCmd) Run(ctx context.Context, con *console) error {
	ids, err := c.ids()
	if err != nil {
		return err
	}
	repo, err := c.open(ctx, con, c.windowFlags, c.writerFlags)
	if err != nil {
		return err
	}
	defer closeRepository(con, repo)

	won, err := repo.AddBatch(ctx, ids)
	if err != nil {
		return err
	}
	return c.answer(con, won, "added", "duplicate", nil)
}
