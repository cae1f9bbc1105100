package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/internal/cli/inspect"
)

type cutsCmd struct {
	Group string `arg:"" help:"The barrier group."`
	After int64  `default:"-1" placeholder:"EPOCH" help:"List only the cuts above this epoch."`
	JSON  bool   `help:"Print a JSON object for each cut."`
	connectionFlags
}

type jsonCut struct {
	Group       string                     `json:"group"`
	Epoch       int64                      `json:"epoch"`
	TriggeredAt time.Time                  `json:"triggered_at"`
	CompletedAt time.Time                  `json:"completed_at"`
	Offsets     map[string]map[int32]int64 `json:"offsets"`
}

func (*cutsCmd) Help() string {
	return `Lists a group's complete cuts, oldest first: the epoch, when it was triggered, and each topic's PARTITION=OFFSET. Exits with 1 if there is none.

Example:

	seenlog cuts -b localhost:9092 nightly --after 6`
}

func (c *cutsCmd) Run(ctx context.Context, con *console) error {
	conn, err := c.connection(con)
	if err != nil {
		return err
	}
	cfg := broadcast.Config{Brokers: conn.brokers, Topic: cutreader.Topic, Kafka: conn.kafka, Logger: conn.logger, Timeout: conn.timeout}
	if err := cfg.Check(); err != nil {
		return exitError{exitUsage, err}
	}
	cuts, err := inspect.Cuts(ctx, cfg, c.Group, c.After)
	if err != nil {
		return err
	}
	for _, cut := range cuts {
		if err := c.print(con, cut); err != nil {
			return err
		}
	}
	if len(cuts) == 0 {
		con.notef("found no complete cut of group %s", printable(c.Group))
		return errAnswerIsNo
	}
	return nil
}

func (c *cutsCmd) print(con *console, cut cutreader.Cut) error {
	if c.JSON {
		offsets := map[string]map[int32]int64{}
		for _, topic := range cut.Topics {
			offsets[topic.Name] = cut.Offsets(topic.Name)
		}
		return con.printJSON(jsonCut{cut.Group, cut.Epoch, cut.TriggeredAt, cut.CompletedAt, offsets})
	}
	var topics strings.Builder
	for _, topic := range cut.Topics {
		topics.WriteString("\t" + printable(topic.Name))
		for _, p := range topic.Partitions {
			fmt.Fprintf(&topics, " %d=%d", p.Partition, p.Offset)
		}
	}
	return con.printf("%d\t%s%s\n", cut.Epoch, formatTime(cut.TriggeredAt), &topics)
}
