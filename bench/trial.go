package main

import (
	"context"
	"fmt"
	"log"
	"runtime"

	"github.com/seenlog/seenlog/bench/load"
)

// A trial is one row being run.
type trial struct {
	*rig
	result
	further []result // of a row that measures several things in one go
	turns   int      // measured ones, for each contender
	cleanUp cleanUp
}

type side int

const (
	ours side = iota
	// rival is anything else: Camel, Redis, a baseline, or another version of seenlog.
	rival
)

// A contender without a preparation is left out.
type contender struct {
	name    string
	side    side
	prepare func(context.Context) (load.Turn, error)
}

func (t *trial) includes(c contender) bool { return c.prepare != nil && t.who.MatchString(c.name) }

// alternate gives each contender a turn in every round, and returns their series
// in order; that of a contender who was left out is nil. Round 0 warms up and is
// not counted. Each round starts with the next contender, so that none always
// follows the same one.
func (t *trial) alternate(ctx context.Context, u unit, contenders ...contender) ([]*series, error) {
	all, turns := make([]*series, len(contenders)), make([]load.Turn, len(contenders))
	for i, c := range contenders {
		if !t.includes(c) {
			continue
		}
		var err error
		if turns[i], err = c.prepare(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		all[i] = &series{name: c.name, side: c.side, unit: u}
		t.series = append(t.series, all[i])
	}

	for round := range t.turns + 1 {
		for place := range contenders {
			i := (round + place) % len(contenders)
			if all[i] == nil {
				continue
			}
			runtime.GC() // nobody pays for another's garbage
			s, err := turns[i](ctx, round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", all[i].name, err)
			}
			if round > 0 {
				all[i].samples = append(all[i].samples, s)
				log.Printf("  round %d  %-40s %s", round, all[i].name, u.format(s.Value))
			}
		}
	}
	return all, nil
}

// note records a figure that was measured once.
func (t *trial) note(name string, u unit, value float64) {
	t.series = append(t.series, &series{name: name, side: ours, unit: u, samples: []load.Sample{{Value: value}}})
	log.Printf("  %-49s %s", name, u.format(value))
}

// compare sets seenlog's series, which come first and in the order of the drivers, against each rival that ran.
func (t *trial) compare(all []*series, rivals ...*series) {
	for _, against := range rivals {
		if against != nil {
			t.comparisons = append(t.comparisons, comparison{against, [drivers]*series(all)})
		}
	}
}

// race has seenlog do a job, and compares it with each rival and then with the release.
func (t *trial) race(ctx context.Context, u unit, job load.Job, rivals ...contender) error {
	all, err := t.alternate(ctx, u, t.seenlogs(job, rivals...)...)
	if err == nil {
		t.compare(all, all[asReleased+1:]...)
		t.compare(all, all[asReleased])
	}
	return err
}
