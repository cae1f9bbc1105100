package main

import (
	"context"
	"fmt"
	"log"
	"runtime"
)

// A trial is one row being run.
type trial struct {
	*rig
	result
	cleanUp cleanUp
}

// A turn does the row's work once, checks the answers, and returns what it measured.
type turn func(ctx context.Context, round int) (sample, error)

type side int

const (
	ours side = iota
	// baseline is something other than seenlog that runs in this process.
	baseline
	// rival is Camel or Redis.
	rival
)

type contender struct {
	name    string
	side    side
	prepare func(context.Context) (turn, error)
}

// ready is the preparation of a contender that needs none.
func ready(take turn) func(context.Context) (turn, error) {
	return func(context.Context) (turn, error) { return take, nil }
}

// alternate gives each contender a turn in every round, and returns their series
// in order; that of a contender who was left out is nil. Round 0 warms up and is
// not counted. Each round starts with the next contender, so that none always
// follows the same one.
func (t *trial) alternate(ctx context.Context, u unit, contenders ...contender) ([]*series, error) {
	all, turns := make([]*series, len(contenders)), make([]turn, len(contenders))
	for i, c := range contenders {
		if c.side == rival && t.solo {
			continue
		}
		var err error
		if turns[i], err = c.prepare(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		all[i] = &series{name: c.name, side: c.side, unit: u}
		t.series = append(t.series, all[i])
	}

	for round := range t.rounds + 1 {
		for place := range contenders {
			i := (round + place) % len(contenders)
			if all[i] == nil {
				continue
			}
			runtime.GC() // nobody pays for another's garbage
			var s sample
			err := t.profiler.cover(round > 0 && all[i].side == ours, func() (err error) {
				s, err = turns[i](ctx, round)
				return err
			})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", all[i].name, err)
			}
			if round > 0 {
				all[i].samples = append(all[i].samples, s)
				log.Printf("  round %d  %-40s %s", round, all[i].name, u.format(s.value))
			}
		}
	}
	return all, nil
}

// note records a figure that was measured once.
func (t *trial) note(name string, u unit, value float64) {
	t.series = append(t.series, &series{name: name, unit: u, samples: []sample{{value: value}}})
	log.Printf("  %-49s %s", name, u.format(value))
}

// compare records the ratio of two medians, unless a contender was left out.
func (t *trial) compare(a, b *series, target target) {
	if a != nil && b != nil {
		t.checks = append(t.checks, check{a.name + " ÷ " + b.name, a.median() / b.median(), times, target})
	}
}
