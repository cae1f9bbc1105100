package main

import "context"

type containsCmd struct {
	idArguments
	topicFlags
	windowFlags
}

func (*containsCmd) Help() string {
	return `Prints "seen" or "absent" for each ID, and writes nothing. Exits with 0 if all were seen, and with 1 if any was not.

Example:

	seenlog contains -b localhost:9092 -t seen-orders order-17 order-18`
}

func (c *containsCmd) Run(ctx context.Context, con *console) error {
	ids, err := c.ids()
	if err != nil {
		return err
	}
	repo, err := c.open(ctx, con, c.windowFlags, readOnly{})
	if err != nil {
		return err
	}
	defer closeRepository(con, repo)

	answers, err := c.askEach(ctx, con, repo, ids, repo.Contains)
	return c.answer(con, answers, "seen", "absent", err)
}
