package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/health"
	"github.com/seenlog/seenlog/internal/cli/atleastonce"
	"github.com/seenlog/seenlog/internal/cli/monitor"
	"github.com/seenlog/seenlog/metrics"
	"github.com/seenlog/seenlog/repository"
)

func (c *relayCmd) runAtLeastOnce(ctx context.Context, con *console, rule eventid.Rule, listener net.Listener) (err error) {
	cfg, err := c.relayConfig(con, rule)
	if err != nil {
		return err
	}
	repo, state, err := c.openState(ctx, con)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, repo.Close()) }()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	cfg.Repository, err = c.storeIn(ctx, repo, state, stop)
	if err != nil {
		return err
	}
	copier, err := atleastonce.Open(ctx, cfg)
	if err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	if listener != nil {
		defer monitor.Serve(listener, []health.Check{health.Repository(repo), health.Consumer(copier.Consumer)},
			metrics.NewRepositoryCollector(repo, nil), metrics.NewConsumerCollector(copier.Consumer, nil), copier.Collector())()
	}

	c.announce(con, listener)
	err = copier.Run(running)
	if errors.Is(context.Cause(running), errOutOfRoom) {
		err = errors.Join(errOutOfRoom, err)
	}
	stats := copier.Consumer.Stats()
	c.summarise(con, relayCounts{stats.Handled, stats.Duplicates, stats.WithoutID, stats.DeadLettered, copier.TimestampsChanged()})
	return c.withExitCode(err)
}

// openState opens the repository on disk, unless --capacity alone asks for a window in memory. It returns its settings too.
func (c *relayCmd) openState(ctx context.Context, con *console) (*repository.Repository, repository.Config, error) {
	state, err := c.config(con, c.relayWindowFlags, c.leaseFlags, c.writerFlags)
	if err != nil {
		return nil, state, err
	}
	state.Dir = c.StateDir
	if c.Capacity == nil {
		repo, dir, err := openOnDisk(ctx, con, state)
		if err == nil {
			con.notef("keeping IDs in %s", printable(dir))
		}
		if !errors.Is(err, errNoPlace) {
			return repo, state, err
		}
		con.notef("%v, so the relay stops if its IDs outgrow the cache in memory; name a writable one with --state-dir", err)
		makeDoWithMemory(&state)
	}
	repo, err := openRepository(ctx, con, state)
	return repo, state, err
}

func (c *relayCmd) relayConfig(con *console, rule eventid.Rule) (atleastonce.Config, error) {
	conn, err := c.connection(con)
	if err != nil {
		return atleastonce.Config{}, err
	}
	conn.kafka[brokersProperty] = strings.Join(conn.brokers, ",")
	return atleastonce.Config{
		Driver: conn.driver, Kafka: conn.kafka, Token: conn.token, Timeout: conn.timeout, Logger: conn.logger, From: c.From[0], To: c.To, Group: c.Group,
		ID: rule, RequireID: c.RequireID, DeadLetter: c.DeadLetter, SharedState: c.SharedState, NeverRecreated: c.NeverRecreated,
	}, nil
}
