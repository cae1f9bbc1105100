package main

type cutsCmd struct {
	Group string `arg:"" help:"The barrier group."`
	After int64  `default:"-1" placeholder:"EPOCH" help:"List only the cuts above this epoch."`
	JSON  bool   `help:"Print a JSON object for each cut."`
	connectionFlags
}

func (*cutsCmd) Help() string {
	return `Lists a group's complete cuts, oldest first: the epoch, when it was triggered, and each topic's PARTITION=OFFSET. Exits with 1 if there is none.

Example:

	seenlog cuts -b localhost:9092 nightly --after 6`
}
