//go:build integration

package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/integration/testbed"
)

// A pipeline is a source with its load, a fleet of relays, and a target with a reader that shows the progress.
type pipeline struct {
	name    string
	cluster *cluster
	load    *load
	fleet   *fleet
	// stopLoad returns once nothing more is queued.
	stopLoad func()

	mu      sync.Mutex
	arrived []bool // by ID
	repeats int
}

func (p *pipeline) source() string { return p.name + "-source" }
func (p *pipeline) target() string { return p.name + "-target" }

func newPipeline(t *testing.T, c *cluster, name string, stream Stream, f *fleet) *pipeline {
	check(t, testbed.CreateTopic(t.Context(), c.admin, name+"-target", Partitions, nil))
	return pipelineToTarget(t, c, name, stream, f)
}

// pipelineToTarget is for a target that exists.
func pipelineToTarget(t *testing.T, c *cluster, name string, stream Stream, f *fleet) *pipeline {
	p := &pipeline{name: name, cluster: c, fleet: f, stopLoad: func() {}}
	check(t, testbed.CreateTopic(t.Context(), c.admin, p.source(), Partitions, nil))
	stream.Topic = p.source()
	p.load = must(newLoad(stream, c.Brokers()))(t)
	t.Cleanup(p.load.plain.Close)

	f.name = name
	f.args = append(f.args, "--brokers", c.addresses(), "--topic", name+"-seen", "--from", p.source(), "--to", p.target(), "--group", name)
	t.Cleanup(func() { check(t, f.killAll()) })

	reader := must(kgo.NewClient(kgo.SeedBrokers(c.Brokers()...), kgo.ConsumeTopics(p.target()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MetadataMinAge(5*beat), kgo.FetchMaxWait(5*beat)))(t)
	t.Cleanup(reader.Close)
	go p.follow(t.Context(), reader)
	return p
}

// follow only paces the run, so it can ignore errors. The verdict comes from a reading of its own.
func (p *pipeline) follow(ctx context.Context, reader *kgo.Client) {
	for ctx.Err() == nil {
		fetches := reader.PollFetches(ctx)
		p.mu.Lock()
		p.arrived = append(p.arrived, make([]bool, int(p.load.serials.Load())-len(p.arrived))...)
		fetches.EachRecord(func(r *kgo.Record) {
			if l, ok := labelOf(r); ok && int(l.id) < len(p.arrived) {
				if p.arrived[l.id] {
					p.repeats++
				}
				p.arrived[l.id] = true
			}
		})
		p.mu.Unlock()
	}
}

func (p *pipeline) repeated() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.repeats > 0
}

// start returns once the relays copy a load of so many records a second.
func (p *pipeline) start(ctx context.Context, replicas, rate int) error {
	for range replicas {
		if err := p.fleet.join(); err != nil {
			return err
		}
	}
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	stop, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { p.load.run(ctx, stop, rate) })
	p.stopLoad = func() { cancel(); running.Wait() }
	return nil
}

// catchUp sends enough events to pass through every partition and shard, and waits until all have come out.
func (p *pipeline) catchUp(ctx context.Context) error {
	probes := p.load.send(ctx, 500)
	err := p.fleet.await(ctx, "the relays to catch up", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		// A repeat of an earlier event is not waited for: if that was lost, the verdict says so.
		for int(probes.end) <= len(p.arrived) && probes.first < probes.end && (p.arrived[probes.first] || p.load.ID(probes.first) != probes.first) {
			probes.first++
		}
		return probes.first == probes.end
	})
	if err != nil {
		return fmt.Errorf("%w (event-%d has not come out)", err, probes.first)
	}
	return nil
}

// finish ends the load, lets the relays copy all of it, and stops them.
func (p *pipeline) finish(ctx context.Context) error {
	p.stopLoad()
	if err := errors.Join(p.load.plain.Flush(ctx), p.catchUp(ctx)); err != nil {
		return err
	}
	return p.fleet.terminateAll(ctx)
}

// judge reads both topics from their start.
func (p *pipeline) judge(ctx context.Context) (Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*patience)
	defer cancel()
	acknowledged := p.load.committed.Load()
	checker := NewChecker(p.load.Mode, p.load.serials.Load())
	err := errors.Join(
		testbed.ReadCommitted(ctx, p.cluster.Brokers(), p.source(), Partitions, checker.Source),
		testbed.ReadCommitted(ctx, p.cluster.Brokers(), p.target(), Partitions, checker.Target))
	v := checker.Verdict()
	if err == nil && int64(v.Records) < acknowledged {
		err = fmt.Errorf("the source has %d records, but %d were acknowledged", v.Records, acknowledged)
	}
	return v, err
}

func (p *pipeline) arrivals() (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, arrived := range p.arrived {
		if arrived {
			count++
		}
	}
	return count
}
