package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/seenlog/seenlog/internal/cli/relay"
)

type relayCmd struct {
	From     string `required:"" placeholder:"TOPIC" help:"The topic to copy."`
	To       string `required:"" placeholder:"TOPIC" help:"The topic to write; if missing, it is created with as many partitions."`
	Group    string `required:"" placeholder:"GROUP" help:"The consumer group; relays that share it share the work."`
	IDHeader string `name:"id-header" default:"event_id" placeholder:"NAME" help:"The header that holds a record's ID (default: event_id)."`
	Listen   string `placeholder:"HOST:PORT" help:"Serve /metrics and /readyz here, such as 127.0.0.1:9464; by default, nothing listens."`
	repositoryFlags
}

func (*relayCmd) Help() string {
	return `Copies keep their key, headers, timestamp and order within a partition. A record without the ID header is always copied. The relay runs until SIGINT or SIGTERM. Give each group a state topic of its own.

Example:

	seenlog relay -b localhost:9092 --topic orders-seen --from orders --to orders-unique --group orders-relay`
}

func (c *relayCmd) check() error {
	switch {
	case c.From == "" || c.To == "" || strings.TrimSpace(c.Group) == "" || c.IDHeader == "":
		return usageErrorf("--from, --to, --group and --id-header must not be empty")
	case c.From == c.To || c.Topic == c.From || c.Topic == c.To:
		return usageErrorf("--from, --to and --topic must be three different topics")
	}
	return nil
}

func (c *relayCmd) Run(ctx context.Context, con *console) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	conn, err := c.connection(con)
	if err != nil {
		return err
	}
	conn.kafka[brokersProperty] = strings.Join(conn.brokers, ",")

	// A port that is taken should fail before a long replay, not after it.
	var listener net.Listener
	if c.Listen != "" {
		if listener, err = net.Listen("tcp", c.Listen); err != nil {
			return usageErrorf("--listen: %w", err)
		}
		defer listener.Close()
	}

	repo, err := c.open(ctx, con)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, repo.Close()) }()
	copier, err := relay.Open(ctx, relay.Config{
		Kafka: conn.kafka, From: c.From, To: c.To, Group: c.Group, IDHeader: c.IDHeader,
		Repository: repo, Timeout: conn.timeout, Logger: conn.logger,
	})
	if err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	if listener != nil {
		defer relay.Monitor(listener, repo, copier.Consumer)()
		con.notef("serving http://%s/metrics and /readyz", listener.Addr())
	}

	con.notef("copying %s to %s", printable(c.From), printable(c.To))
	err = copier.Run(ctx)
	stats := copier.Consumer.Stats()
	con.notef("copied %s, dropped %s", count(stats.Handled, "record"), count(stats.Duplicates, "duplicate"))
	return err
}
