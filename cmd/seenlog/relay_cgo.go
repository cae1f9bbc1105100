//go:build cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/health"
	"github.com/seenlog/seenlog/internal/cli/monitor"
	"github.com/seenlog/seenlog/internal/cli/relay"
	"github.com/seenlog/seenlog/metrics"
)

func (c *relayCmd) Run(ctx context.Context, con *console, parsed *kong.Context) (err error) {
	cfg, err := c.relayConfig(con, parsed)
	if err != nil {
		return err
	}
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
	if cfg.Repository, err = c.within(repo); err != nil {
		return err
	}
	copier, err := relay.Open(ctx, cfg)
	if err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	if listener != nil {
		defer monitor.Serve(listener, []health.Check{health.Repository(repo), health.Consumer(copier.Consumer)},
			metrics.NewRepositoryCollector(repo, nil), metrics.NewConsumerCollector(copier.Consumer, nil), copier.Collector())()
		con.notef("serving http://%s/metrics and /readyz", listener.Addr())
	}

	con.notef("copying %s to %s", printable(c.From), printable(c.To))
	err = copier.Run(ctx)
	c.summarise(con, copier.Consumer.Stats(), copier.TimestampsChanged())
	if errors.Is(err, consumer.ErrNoID) {
		return exitError{exitBadInput, errors.Join(err, errors.New("correct the ID's flags, or set such records aside with --dead-letter TOPIC"))}
	}
	return err
}

func (c *relayCmd) relayConfig(con *console, parsed *kong.Context) (relay.Config, error) {
	if err := c.check(); err != nil {
		return relay.Config{}, err
	}
	rule, err := c.idRule(parsed)
	if err != nil {
		return relay.Config{}, err
	}
	conn, err := c.connection(con)
	if err != nil {
		return relay.Config{}, err
	}
	conn.kafka[brokersProperty] = strings.Join(conn.brokers, ",")
	return relay.Config{
		Kafka: conn.kafka, Token: conn.token, Timeout: conn.timeout, Logger: conn.logger, From: c.From, To: c.To, Group: c.Group,
		ID: rule, RequireID: c.RequireID, DeadLetter: c.DeadLetter, SharedState: c.SharedState, NeverRecreated: c.NeverRecreated,
	}, nil
}

func (c *relayCmd) summarise(con *console, stats consumer.Stats, retimed int64) {
	text := fmt.Sprintf("copied %s, dropped %s", count(stats.Handled, "record"), count(stats.Duplicates, "duplicate"))
	if stats.WithoutID > 0 {
		text += fmt.Sprintf("; %s had no ID", count(stats.WithoutID, "record"))
	}
	if stats.DeadLettered > 0 {
		text += fmt.Sprintf(", and %d went to %s", stats.DeadLettered, printable(c.DeadLetter))
	}
	if retimed > 0 {
		text += fmt.Sprintf("; %s changed", count(retimed, "timestamp"))
	}
	con.notef("%s", text)
}
