package main

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/repository"
)

// topicFlags name a state topic and say how to reach it.
type topicFlags struct {
	Topic string `group:"connection" short:"t" env:"SEENLOG_TOPIC" required:"" placeholder:"TOPIC" help:"The state topic, which holds the seen IDs."`
	connectionFlags
}

// config returns a repository's settings, for the other flags to add to.
func (f *topicFlags) config(con *console, more ...configFlags) (repository.Config, error) {
	conn, err := f.connection(con)
	if err != nil {
		return repository.Config{}, err
	}
	return f.configWith(conn, more...)
}

func (f *topicFlags) configWith(conn connection, more ...configFlags) (repository.Config, error) {
	cfg := repository.Config{
		Brokers: conn.brokers, Topic: f.Topic, Driver: conn.driver, Kafka: conn.kafka,
		OAuthToken: conn.token, Timeout: conn.timeout, Logger: conn.logger,
	}
	for _, flags := range more {
		if err := flags.apply(&cfg); err != nil {
			return repository.Config{}, err
		}
	}
	return cfg, checkTopic(cfg)
}

func checkTopic(cfg repository.Config) error {
	topic := existingTopic(cfg)
	topic.Create = &broadcast.Spec{Partitions: cfg.Partitions, ReplicationFactor: cfg.ReplicationFactor, Config: cfg.TopicConfig}
	if err := topic.Check(); err != nil {
		return exitError{exitUsage, err}
	}
	return nil
}

// open returns the replayed repository, which the caller closes.
func (f *topicFlags) open(ctx context.Context, con *console, more ...configFlags) (*repository.Repository, error) {
	cfg, err := f.config(con, more...)
	if err != nil {
		return nil, err
	}
	return openRepository(ctx, con, cfg)
}

// openExisting is open for a tool that writes, but to which a missing topic can only be a mistyped name.
func (f *topicFlags) openExisting(ctx context.Context, con *console, more ...configFlags) (*repository.Repository, error) {
	cfg, err := f.config(con, more...)
	if err != nil {
		return nil, err
	}
	cfg.Unannounced = true
	probe := existingTopic(cfg)
	probe.Logger = zerolog.Nop() // Open gives the same warnings
	topic, err := broadcast.Connect(ctx, probe)
	if err != nil {
		return nil, err
	}
	if err := topic.Close(); err != nil {
		return nil, err
	}
	return openRepository(ctx, con, cfg)
}

func existingTopic(cfg repository.Config) broadcast.Config {
	return broadcast.Config{
		Brokers: cfg.Brokers, Topic: cfg.Topic, Driver: cfg.Driver, Kafka: cfg.Kafka, OAuthToken: cfg.OAuthToken,
		Logger: cfg.Logger, Timeout: cfg.Timeout, ReadOnly: true,
	}
}

// closeRepository only warns: by now the command's answer stands.
func closeRepository(con *console, repo *repository.Repository) {
	if err := repo.Close(); err != nil {
		con.report(err)
	}
}

// openRepository is repository.Open with a progress bar on a terminal. It refuses a topic that a command cannot hold as it must.
func openRepository(ctx context.Context, con *console, cfg repository.Config) (*repository.Repository, error) {
	if con.terminal {
		bar := newReplayBar(con.err, time.Now().Add(quietReplay))
		defer bar.close()
		cfg.OnProgress = bar.update
	}
	repo, err := repository.Open(ctx, cfg)
	if err == nil && makesDoWithMemory(cfg) && mayLackIDs(repo.Stats()) {
		closeRepository(con, repo)
		return nil, errOutOfRoom
	}
	return repo, err
}

// configFlags are a set of flags that only some commands take.
type configFlags interface {
	apply(cfg *repository.Config) error
}

// readOnly is for commands that neither write nor create the topic.
type readOnly struct{}

func (readOnly) apply(cfg *repository.Config) error {
	cfg.ReadOnly = true
	return nil
}

// writerFlags are for commands that add IDs, and so create a missing topic.
type writerFlags struct {
	Packed            bool       `group:"repository" env:"SEENLOG_PACKED" help:"Write many IDs per record: faster, but Camel cannot read them."`
	Partitions        int        `group:"creation" env:"SEENLOG_PARTITIONS" default:"1" help:"Its partitions."`
	ReplicationFactor int        `group:"creation" env:"SEENLOG_REPLICATION_FACTOR" placeholder:"N" help:"Its replicas; by default 3, or the broker's choice where that is refused."`
	TopicConfig       []keyValue `group:"creation" env:"SEENLOG_TOPIC_CONFIG" sep:";" placeholder:"KEY=VALUE" help:"A topic setting, such as retention.ms=86400000; repeatable."`
}

func (f writerFlags) apply(cfg *repository.Config) error {
	if f.Partitions < 1 || f.ReplicationFactor < 0 {
		return usageErrorf("--partitions and --replication-factor must be at least 1")
	}
	cfg.Packed = f.Packed
	cfg.Partitions, cfg.ReplicationFactor, cfg.TopicConfig = f.Partitions, f.ReplicationFactor, lastOfEach(f.TopicConfig)
	return nil
}

// leaseFlags are for commands that keep running and do work under leases.
type leaseFlags struct {
	LeaseTerm time.Duration `group:"repository" env:"SEENLOG_LEASE_TERM" default:"10s" help:"How long others wait for the IDs of a process that died; 100ms to 30s."`
	Strict    bool          `group:"repository" env:"SEENLOG_STRICT" help:"Catch up with the topic before calling an ID a duplicate, so that a remove counts at once."`
}

func (f leaseFlags) apply(cfg *repository.Config) error {
	if f.LeaseTerm < 100*time.Millisecond || f.LeaseTerm > 30*time.Second {
		return usageErrorf("--lease-term must be from 100ms to 30s, not %s", f.LeaseTerm)
	}
	cfg.LeaseTerm, cfg.Strict = f.LeaseTerm, f.Strict
	return nil
}

// repositoryFlags are those of a replica.
type repositoryFlags struct {
	topicFlags
	scopeFlags
	relayWindowFlags
	leaseFlags
	writerFlags
}

// toolRepositoryFlags are those of a command that works under leases, and goes by the replicas' window.
type toolRepositoryFlags struct {
	topicFlags
	scopeFlags
	toolReplicaFlags
	leaseFlags
	writerFlags
}
