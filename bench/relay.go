package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/bench/streams"
	"github.com/seenlog/seenlog/integration/testbed"
)

// The commit intervals of Streams at its defaults, and tuned. The relay gets that of its rival.
const (
	defaultCommits = 100 * time.Millisecond
	tunedCommits   = time.Second
)

// A relayRace sets the exactly-once relay beside Kafka Streams, on one source that grows.
type relayRace struct {
	*trial
	source *eventSource
	binary func() (string, error)
	java   func() ([]string, error)

	// Each pair has a result of its own, since their sizes differ.
	atDefaults, tuned, delays, restarts result
}

func raceStreams(ctx context.Context, t *trial) (err error) {
	r := &relayRace{trial: t}
	dir, err := t.tempDir()
	if err != nil {
		return err
	}
	r.binary = sync.OnceValues(func() (string, error) { return testbed.BuildCLI(ctx, dir, false) })
	r.java = sync.OnceValues(func() ([]string, error) { return streams.Build(ctx, dir+"/streams") })
	if r.source, err = t.newEventSource(ctx); err != nil {
		return err
	}

	few := t.ids / 4
	r.atDefaults.title = fmt.Sprintf("Relay %s IDs, committing every %v", grouped(few), defaultCommits)
	r.delays.title = "Relay's delay at a light load, p99"
	r.tuned.title = fmt.Sprintf("Relay %s IDs, committing every %v", grouped(t.ids), tunedCommits)
	r.restarts.title = fmt.Sprintf("Relay back at work after kill -9, with %s IDs", grouped(t.ids))
	for _, e := range []entry{
		{"seenlog relay, its defaults", ours, few, r.runAtDefaults},
		{"Kafka Streams, its defaults", rival, few, r.runAtDefaults},
		{"seenlog relay, a commit a second", ours, t.ids, r.runTuned},
		{"Kafka Streams, tuned", rival, t.ids, r.runTuned},
	} {
		if t.who.MatchString(e.name) {
			if err := r.enter(ctx, e); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
	}
	t.result, t.further = r.atDefaults, []result{r.tuned, r.restarts, r.delays}
	return nil
}

// An entry is a contender, and the size of its source.
type entry struct {
	name string
	side side
	ids  int
	run  func(context.Context, entry, *deduplicator) error
}

// enter runs a contender alone, checks its target, and removes all that it made.
func (r *relayRace) enter(ctx context.Context, e entry) (err error) {
	log.Printf("  %s", e.name)
	if err := r.source.add(ctx, int64(e.ids)-r.source.ids); err != nil {
		return err
	}
	own := &trial{rig: r.rig}
	defer func() { err = errors.Join(err, own.cleanUp.run()) }()
	d, err := own.newDeduplicator(ctx, r.source)
	if err != nil {
		return err
	}
	if err := e.run(ctx, e, d); err != nil {
		return err
	}
	return d.verify(ctx, 0)
}

// measureRate starts a contender on the whole source. Its first quarter is the warm-up.
func (r *relayRace) measureRate(ctx context.Context, e entry, d *deduplicator, into *result, commits time.Duration, tuning ...string) error {
	if e.side == ours {
		binary, err := r.binary()
		if err != nil {
			return err
		}
		d.asRelay(binary, commits)
	} else {
		java, err := r.java()
		if err != nil {
			return err
		}
		d.asStreams(java, commits)
		d.command = append(d.command, tuning...)
	}
	if err := d.start(ctx); err != nil {
		return err
	}
	rate, err := d.drain(ctx, r.source.events/4, 6)
	if err == nil {
		into.add(e.name, e.side, eventsPerSecond, load.Sample{Value: rate})
	}
	return err
}

func (r *relayRace) runAtDefaults(ctx context.Context, e entry, d *deduplicator) error {
	if err := r.measureRate(ctx, e, d, &r.atDefaults, defaultCommits); err != nil {
		return err
	}
	delay, err := d.delay(ctx, 10*r.length)
	if err == nil {
		r.delays.add(e.name, e.side, seconds, delay)
		_, err = d.reach(ctx, r.source.events)
	}
	return err
}

func (r *relayRace) runTuned(ctx context.Context, e entry, d *deduplicator) error {
	if err := r.measureRate(ctx, e, d, &r.tuned, tunedCommits, streams.Tuning()...); err != nil {
		return err
	}
	if err := r.measureRestart(ctx, e, d); err != nil || e.side == ours {
		return err
	}

	// Streams can keep its store, so it gets a second try: stopped cleanly, switched over, and killed after some more work.
	e.name, d.command = e.name+", transactional stores", append(d.command, streams.Transactional)
	if _, err := d.process.Terminate(ctx); err != nil {
		return err
	}
	if err := errors.Join(r.source.add(ctx, int64(e.ids/50)), d.start(ctx)); err != nil {
		return err
	}
	if _, err := d.reach(ctx, r.source.events); err != nil {
		return err
	}
	return r.measureRestart(ctx, e, d)
}

func (r *relayRace) measureRestart(ctx context.Context, e entry, d *deduplicator) error {
	took, err := d.restart(ctx)
	if err == nil {
		r.restarts.add(e.name, e.side, seconds, load.Sample{Value: took.Seconds()})
	}
	return err
}

// add records a figure that was measured once. The relay's comes first, and each rival's is compared with it.
func (r *result) add(name string, side side, u unit, sample load.Sample) {
	s := &series{name: name, side: side, unit: u, samples: []load.Sample{sample}}
	r.series = append(r.series, s)
	if relay := r.series[0]; side == rival && relay.side == ours {
		r.comparisons = append(r.comparisons, comparison{s, [drivers]*series{onFranz: relay}})
	}
	log.Printf("    %s; %s: %s", r.title, name, u.format(sample.Value))
}
