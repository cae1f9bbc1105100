package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/internal/record"
)

// Relay is one replica.
type Relay struct {
	cfg Config
	// client asks the brokers, and writes what may be written twice.
	client   *kgo.Client
	admin    *kadm.Client
	cluster  string // its ID
	topics   *topics
	journal  *journal
	settings record.Settings // as they were at the start
	windows  *windows
	name     string // stays the same across restarts, so that they wait for no timeout
	member   *member
	shards   shards
	copier   *copier
	counts   counts
}

// Open checks the topics, creates those that are missing, migrates a changelog of version 1, and takes the
// state directory. The caller closes the relay.
func Open(ctx context.Context, cfg Config) (*Relay, error) {
	r := &Relay{cfg: cfg}
	var err error
	if r.client, err = r.newClient(context.WithoutCancel(ctx), kgo.DisableIdempotentWrite()); err != nil {
		return nil, err
	}
	r.admin = kadm.NewClient(r.client)
	if err := r.open(ctx); err != nil {
		r.client.Close()
		return nil, cfg.Clients.Explain(cmp.Or(r.asFinal(err), err))
	}
	r.name = cmp.Or(cfg.InstanceID, r.windows.id())
	r.member, r.copier = &member{relay: r}, newCopier(r)
	return r, nil
}

// Run copies until ctx ends, and then hands its work over. It waits out any fault that may pass.
func (r *Relay) Run(stop context.Context) error {
	// The journal, the group and the judges outlast the copying, which needs them to finish.
	background, endBackground := context.WithCancel(context.WithoutCancel(stop))
	defer endBackground()
	copying, endCopying := context.WithCancel(background)
	defer endCopying()
	var tasks errgroup.Group
	for _, task := range []func(context.Context) error{r.followJournal, r.watchTopics, r.member.run, r.holdShards, r.expire, r.reportRestores} {
		tasks.Go(func() error {
			defer endCopying()
			return task(background)
		})
	}
	defer context.AfterFunc(stop, func() {
		r.member.handOver(copying)
		endCopying()
	})()

	err := r.copier.run(copying)
	if len(r.member.assignment.now().Members) > 1 {
		pause.For(background, judgeLinger)
	}
	endBackground()
	return r.cfg.Clients.Explain(cmp.Or(err, tasks.Wait()))
}

// judgeLinger lets replicas that stop together judge each other's last claims.
const judgeLinger = 200 * time.Millisecond

// Close releases the state directory. Run must have returned.
func (r *Relay) Close() error {
	r.client.Close()
	return r.windows.close()
}

// newClient returns a client that skips no record by itself, and that ends with ctx.
func (r *Relay) newClient(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.WithContext(ctx), kgo.MetadataMaxAge(r.cfg.RefreshInterval), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(time.Second), // no client seeks, so none waits behind an idle fetch
	}
	if limit := int32(r.cfg.MaxRequestBytes); limit > 0 {
		options = append(options, kgo.BrokerMaxWriteBytes(limit), kgo.ProducerBatchMaxBytes(min(limit-requestOverhead, usualBatchBytes)))
	}
	return r.cfg.Clients.Open(slices.Concat(options, more)...)
}

// steadyAfter is how long a try must have lasted for the next to follow at once.
const steadyAfter = 5 * time.Second

// persist repeats work until ctx ends or a fault is final. It says so each time, and work that returns nil is done.
func (r *Relay) persist(ctx context.Context, next string, work func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second, RandomizationFactor: 0.2}
	for {
		began := time.Now()
		err := work()
		if final := r.asFinal(err); err == nil || final != nil {
			return final
		}
		if time.Since(began) > steadyAfter {
			pauses.Reset()
		}
		switch _, planned := errors.AsType[restartError](err); {
		case ctx.Err() != nil:
			r.cfg.Logger.Debug().Err(err).Msg("gave up what was in flight")
		case planned:
			r.cfg.Logger.Info().Err(err).Msg(next)
		default:
			r.counts.faults.Add(1)
			r.cfg.Logger.Warn().Err(r.cfg.Clients.Explain(err)).Msg(next)
		}
		if !pause.For(ctx, pauses.NextBackOff()) {
			return nil
		}
	}
}
