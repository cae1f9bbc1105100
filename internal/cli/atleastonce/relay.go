// Package atleastonce wires a consumer to the writer of package thinrelay, for the command relay.
package atleastonce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/thinrelay"
	"github.com/seenlog/seenlog/internal/topicsync"
	"github.com/seenlog/seenlog/oauth"
)

// defaultRefresh is the time between looks at the topics.
const defaultRefresh = 10 * time.Second

// Config describes a relay.
type Config struct {
	Driver          broadcast.Driver        // nil for the default
	Kafka           broadcast.KafkaSettings // with bootstrap.servers
	From, To, Group string
	Token           oauth.Source // for SASL/OAUTHBEARER, or nil
	NeverRecreated  bool         // From may be on brokers that give topics no IDs

	ID         eventid.Rule
	RequireID  bool   // a record without an ID stops the relay with consumer.ErrNoID
	DeadLetter string // with RequireID, the topic that takes such records instead

	Repository  consumer.Repository
	SharedState bool // other groups use the repository's IDs on purpose

	Timeout time.Duration // for looking at the topics
	Logger  zerolog.Logger
}

// Relay is a consumer whose target is a producer.
type Relay struct {
	Consumer *consumer.Consumer

	cluster kafka.Cluster
	writer  *thinrelay.Writer
}

// Open checks the topics, creates those to write if they are missing, and returns a relay to run once.
func Open(ctx context.Context, cfg Config) (r *Relay, err error) {
	if cfg.Driver == nil {
		cfg.Driver = broadcast.DefaultDriver()
	}
	r = new(Relay)
	r.Consumer, err = newConsumer(cfg, r.copy)
	if err != nil {
		return nil, err
	}
	r.cluster, err = cfg.Driver.Connect(kafka.Config{Kafka: kafka.Settings(cfg.Kafka), Token: cfg.Token, Logger: cfg.Logger})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	r.writer, err = thinrelay.Open(ctx, r.cluster, thinrelay.Config{
		Topics: topicsync.Config{From: cfg.From, To: cfg.To, DeadLetter: cfg.DeadLetter, Logger: cfg.Logger}, Refresh: cfg.refresh(),
	})
	if err != nil {
		return nil, errors.Join(err, r.cluster.Close())
	}
	return r, nil
}

func (c Config) refresh() time.Duration {
	if ms, _ := strconv.Atoi(fmt.Sprint(c.Kafka["topic.metadata.refresh.interval.ms"])); ms > 0 {
		return time.Duration(ms) * time.Millisecond
	}
	return defaultRefresh
}

func newConsumer(cfg Config, target consumer.RecordFunc) (*consumer.Consumer, error) {
	if len(cfg.ID.Parts) == 0 && !cfg.RequireID { // a consumer goes on without the default header, but stops without a named one
		cfg.ID.Parts = []eventid.Part{eventid.FromHeader(eventid.Header)}
	}
	builder := consumer.NewConsumer().
		WithDriver(cfg.Driver).
		WithBaseConfig(cfg.Kafka).
		WithOAuthToken(cfg.Token).
		WithGroupID(cfg.Group).
		WithSubscription(consumer.Subscription{Topic: cfg.From}).
		WithTarget(target).
		WithIDRule(cfg.ID).
		WithTransportProtocolHeader().
		WithCommitMode(consumer.CommitManual).
		WithRepository(cfg.Repository).
		WithLogger(cfg.Logger)
	if cfg.NeverRecreated {
		builder.WithTopicsNeverRecreated()
	}
	if cfg.SharedState {
		builder.WithSharedState()
	}
	if cfg.RequireID {
		builder.WithRequiredID()
	}
	if cfg.DeadLetter != "" {
		if !cfg.RequireID || cfg.DeadLetter == cfg.To {
			return nil, errors.New("the dead-letter topic takes records without an ID: require IDs, and name another topic than the target")
		}
		builder.WithDeadLetter(cfg.DeadLetter, math.MaxInt) // a refused copy must stop the relay, not be set aside
	}
	return builder.Build()
}

// Run copies until ctx ends or a copy fails, and then waits for the copies in flight.
func (r *Relay) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.writer.Broken(), cancel)()
	err := r.Consumer.Start(ctx)
	if err == nil {
		err = r.Consumer.Wait()
	}
	return errors.Join(context.Cause(r.writer.Broken()), err, r.writer.Close(), r.cluster.Close())
}

// TimestampsChanged counts the copies that could not be given their record's timestamp.
func (r *Relay) TimestampsChanged() int64 { return r.writer.TimestampsChanged() }

// Collector exports [Relay.TimestampsChanged].
func (r *Relay) Collector() prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "seenlog_relay_timestamps_changed_total", Help: "Copies that could not be given their record's timestamp.",
	}, func() float64 { return float64(r.TimestampsChanged()) })
}

func (r *Relay) copy(ctx context.Context, record *consumer.Record) error {
	return r.writer.Copy(ctx, record.Raw(), record)
}
