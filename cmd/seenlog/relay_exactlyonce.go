package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/health"
	"github.com/seenlog/seenlog/internal/cli/monitor"
	"github.com/seenlog/seenlog/internal/kafka/config"
	"github.com/seenlog/seenlog/metrics"
	"github.com/seenlog/seenlog/relay"
)

// exactlyOnceFlags are for the relay that writes in transactions.
type exactlyOnceFlags struct {
	AtLeastOnce bool   `help:"Copy without transactions, with the IDs in a repository; a crash may repeat copies."`
	ExactlyOnce bool   `group:"exactlyonce" help:"Refuse a --topic that is a state topic, instead of copying at least once."`
	ShardBy     string `group:"exactlyonce" default:"partition" enum:"partition,id" help:"Has no effect: copies are caught in any partition, and keep their order."`

	StateDir       string        `env:"SEENLOG_STATE_DIR" placeholder:"DIR" help:"This replica's cache of the IDs; by default, one in the user's cache directory."`
	Since          string        `group:"exactlyonce" placeholder:"TIME|DURATION" help:"Where a new group starts, such as 2h or 2026-01-31T09:00:00Z; by default, at the first record."`
	Duplicates     string        `group:"exactlyonce" placeholder:"TOPIC" help:"Keep each dropped record in this topic, with its position in the source."`
	Observe        bool          `group:"exactlyonce" help:"Copy duplicates too, and only count them."`
	Standbys       int           `group:"exactlyonce" default:"1" help:"How many other replicas keep each shard of the IDs warm."`
	CommitInterval time.Duration `group:"exactlyonce" default:"100ms" help:"The time from one commit to the next."`
	Prepare        bool          `group:"exactlyonce" help:"Only create and check the topics, and exit, so that import can seed the IDs before the first start."`
	AllowRepeats   bool          `group:"exactlyonce" help:"Go on where IDs were lost or their rule has changed, or shorten the TTL, so that copies of earlier events may pass."`
}

func (c *relayCmd) runExactlyOnce(ctx context.Context, con *console, rule eventid.Rule, withShards bool, listener net.Listener) (err error) {
	cfg, err := c.exactlyOnceConfig(con, rule)
	if err != nil {
		return err
	}
	if withShards { // the flag's default is a state topic's
		cfg.Shards = cmp.Or(c.Partitions, -1)
	}
	if c.Prepare {
		if err := relay.Prepare(ctx, cfg); err != nil {
			return fmt.Errorf("prepare the relay: %w", err)
		}
		return con.printf("prepared\t%s\n", printable(c.Topic))
	}
	replica, err := relay.Open(ctx, cfg)
	if err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	defer func() {
		if closeErr := replica.Close(); err == nil { // a full disk fails both
			err = closeErr
		}
	}()
	if listener != nil {
		defer monitor.Serve(listener, []health.Check{health.Relay(replica)}, metrics.NewRelayCollector(replica, nil))()
	}

	c.announce(con, listener)
	err = replica.Run(ctx)
	stats := replica.Stats()
	c.summarise(con, relayCounts{stats.Copied, stats.Duplicates, stats.WithoutID, stats.DeadLettered, stats.TimestampsChanged})
	return c.withExitCode(err)
}

func (c *relayCmd) exactlyOnceConfig(con *console, rule eventid.Rule) (cfg relay.Config, err error) {
	merged, err := c.properties()
	if err != nil {
		return cfg, err
	}
	tuning, err := config.TakeTuning(merged)
	switch {
	case err != nil:
		return cfg, exitError{exitUsage, err}
	case c.TTL != 0 && c.TTL < time.Second:
		return cfg, usageErrorf("--ttl must be at least 1s, not %s", c.TTL)
	case c.CommitInterval < 0 || c.CommitInterval > tuning.Transaction/2:
		return cfg, usageErrorf("--commit-interval must be from 0 to %s, half of transaction.timeout.ms", tuning.Transaction/2)
	case c.Standbys < 0:
		return cfg, usageErrorf("--standbys must be at least 0, not %d", c.Standbys)
	}
	var since time.Time
	if c.Since != "" {
		if since, err = parseSince(c.Since, time.Now()); err != nil {
			return cfg, err
		}
	}
	options, conn, err := c.franzOptions(con, merged)
	if err != nil {
		return cfg, err
	}
	return relay.Config{
		Brokers: conn.brokers, Options: options, OAuthToken: conn.token, Timeout: conn.timeout, Logger: conn.logger,
		From: c.From, To: c.To, Group: c.Group, Topic: c.Topic, Since: since,
		ID: rule, RequireID: c.RequireID, DeadLetter: c.DeadLetter, Duplicates: c.Duplicates, Observe: c.Observe,
		TTL: c.TTL, StateDir: c.StateDir, ReplicationFactor: c.ReplicationFactor, TopicConfig: lastOfEach(c.TopicConfig),
		TakeOver: c.SharedState, AllowRepeats: c.AllowRepeats, NeverRecreated: c.NeverRecreated,
		// The package takes zero for its default.
		Standbys: cmp.Or(c.Standbys, -1), CommitInterval: max(c.CommitInterval, time.Nanosecond),
		InstanceID: tuning.InstanceID, SessionTimeout: tuning.Session, HeartbeatInterval: tuning.Heartbeat, TransactionTimeout: tuning.Transaction,
		RefreshInterval: tuning.MetadataPeriod, Compression: tuning.Compression, MaxRequestBytes: tuning.RequestBytes,
		OnRestore: func(p relay.Progress) {
			con.notef("restoring from %s: %d %%, %s", printable(c.Topic), 100*p.Read/max(p.Total, 1), count(p.IDs, "ID"))
		},
	}, nil
}
