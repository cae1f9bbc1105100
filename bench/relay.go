package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/seenlog/seenlog/bench/load"
)

// A setup is what all contenders of a row are given.
type setup struct {
	commits  time.Duration
	forDelay bool // tune for the lowest delay, and not for the highest rate
}

// defaultCommits is the interval of the relay, and of Kafka Streams, at their defaults.
const defaultCommits = 100 * time.Millisecond

// raceRates has each contender drain a backlog. They commit once a second, which suits the rivals far better than their default.
func raceRates(ctx context.Context, t *trial) error {
	s, ids := setup{commits: time.Second}, int64(t.ids)
	t.title = fmt.Sprintf("Relay %s IDs, committing every %v", grouped(t.ids), s.commits)
	t.turns = min(t.turns, longTurns)
	cpu, resident := result{title: "Its process's CPU time for an event"}, result{title: "Resident, at most"}
	err := t.enterAll(ctx, s, ids, func(e entrant, d *deduplicator) error {
		// The first quarter is the warm-up.
		took, err := d.drain(ctx, ids/4, ids, e.side == ours)
		if err != nil {
			return err
		}
		if err := d.verify(ctx); err != nil {
			return err
		}
		t.rank(e, eventsPerSecond, load.Sample{Value: took.rate()})
		cpu.list(e, seconds, load.Sample{Value: took.cpu / took.events})
		resident.list(e, mebibytes, load.Sample{Value: float64(d.peakResident)})
		return nil
	})
	t.further = []result{cpu, resident}
	return err
}

// raceDelays warms each contender on a small backlog, and then times a light load.
func raceDelays(ctx context.Context, t *trial) error {
	s := setup{commits: defaultCommits, forDelay: true}
	t.title = fmt.Sprintf("Relay's delay at a light load, p99, committing every %v", s.commits)
	t.turns = 1
	return t.enterAll(ctx, s, int64(t.ids/30), func(e entrant, d *deduplicator) error {
		if err := d.verify(ctx); err != nil {
			return err
		}
		length := 12 * t.length
		delays, err := d.timeEvents(ctx, lightLoad, waitFor(length))
		if err != nil {
			return err
		}
		// In the first sixth, a JVM compiles the paths that a backlog does not take.
		sample := load.Rate(delays[len(delays)/6:], 1, length)
		sample.Value = sample.P99.Seconds()
		t.rank(e, seconds, sample)
		return nil
	})
}

// enterAll runs each contender alone, on a source with a backlog of so many IDs. Each turn is a new process,
// and a race for the rate starts with one that is not counted. One that fails does not stop the others.
func (t *trial) enterAll(ctx context.Context, s setup, ids int64, measure func(entrant, *deduplicator) error) error {
	entrants, err := t.entrants(ctx)
	if err != nil {
		return err
	}
	var faults []error
	backlogs := map[sourceShape]*eventSource{}
	entrants = slices.DeleteFunc(entrants, func(e entrant) bool { return !t.who.MatchString(e.name) })
	for turn, e := range slices.Repeat(entrants, t.turns) {
		log.Printf("  %s", e.name)
		shape := sourceShape{partitions: relayPartitions, together: e.needsCopiesTogether}
		if backlogs[shape] == nil {
			if backlogs[shape], err = t.newBacklog(ctx, shape, ids); err != nil {
				return err
			}
		}
		source := backlogs[shape]
		// No contender should be timed on a broker that has not run a transaction yet.
		if turn == 0 && !s.forDelay {
			faults = append(faults, t.enter(ctx, e, s, source, func(_ entrant, d *deduplicator) error {
				_, err := d.drain(ctx, ids/4, ids, false)
				return err
			}))
		}
		if err := t.enter(ctx, e, s, source, measure); err != nil {
			log.Printf("    failed: %v", err)
			faults = append(faults, fmt.Errorf("%s: %w", e.name, err))
		}
		if source.ids != ids { // the next must start with no more than this one did
			delete(backlogs, shape)
		}
	}
	return errors.Join(faults...)
}

func (t *trial) newBacklog(ctx context.Context, shape sourceShape, ids int64) (*eventSource, error) {
	source, err := t.newEventSource(ctx, shape)
	if err != nil {
		return nil, err
	}
	return source, source.add(ctx, ids)
}

// enter starts a contender, measures it, and removes all that it made.
func (t *trial) enter(ctx context.Context, e entrant, s setup, source *eventSource, measure func(entrant, *deduplicator) error) (err error) {
	own := &trial{rig: t.rig}
	defer func() { err = errors.Join(err, own.cleanUp.run()) }()
	d, err := own.newDeduplicator(ctx, source)
	if err != nil {
		return err
	}
	command, err := e.build()
	if err != nil {
		return err
	}
	if _, err := d.start(ctx, command, e.arguments(d, s)); err != nil {
		return err
	}
	return measure(e, d)
}

// list records a figure of one turn.
func (r *result) list(e entrant, u unit, sample load.Sample) *series {
	at := slices.IndexFunc(r.series, func(s *series) bool { return s.name == e.name })
	if at < 0 {
		at, r.series = len(r.series), append(r.series, &series{name: e.name, side: e.side, unit: u})
	}
	s := r.series[at]
	s.samples = append(s.samples, sample)
	log.Printf("    %s; %s: %s", r.title, e.name, u.format(sample.Value))
	return s
}

// rank lists a figure, and compares a rival's with the relay's, which comes first.
func (r *result) rank(e entrant, u unit, sample load.Sample) {
	s := r.list(e, u, sample)
	if relay := r.series[0]; e.side == rival && relay.side == ours && len(s.samples) == 1 {
		r.comparisons = append(r.comparisons, comparison{s, [drivers]*series{onFranz: relay}})
	}
}
