package main

import "context"

type clearCmd struct {
	Yes   bool      `help:"Really do it."`
	Scope scopeName `hidden:"" env:"SEENLOG_SCOPE"` // only to be refused
	topicFlags
}

func (*clearCmd) Help() string {
	return `Every process on the topic forgets every ID of every scope, so anything that arrives again is handled again. To empty one scope, use forget with --scope.

Example:

	seenlog clear -b localhost:9092 -t seen-orders --yes`
}

func (c *clearCmd) Run(ctx context.Context, con *console) error {
	if c.Scope != "" {
		return usageErrorf(`a clear empties every scope, and --scope or SEENLOG_SCOPE names one; `+
			`to empty it alone, run "seenlog forget --scope %s --since 1970-01-01T00:00:00Z --yes"`, printable(string(c.Scope)))
	}
	if !c.Yes {
		return usageErrorf("this makes every process on %s forget every ID, in every scope; add --yes to go ahead", printable(c.Topic))
	}
	if err := c.checkStateTopic(ctx, con); isRelayTopic(err) {
		return usageErrorf(`%s is an exactly-once relay's topic; to empty its window, run "seenlog forget --since 1970-01-01T00:00:00Z --yes"`, printable(c.Topic))
	} else if err != nil {
		return err
	}
	repo, err := c.openExisting(ctx, con, noWindow)
	if err != nil {
		return err
	}
	defer closeRepository(con, repo)

	if err := repo.Clear(ctx); err != nil {
		return err
	}
	return con.printf("cleared\t%s\n", printable(c.Topic))
}
