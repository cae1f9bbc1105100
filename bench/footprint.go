package main

import (
	"context"
	"fmt"

	"github.com/seenlog/seenlog/bench/load"
)

const (
	longID   = 256
	handlers = 12
)

func weighCache(ctx context.Context, t *trial) error {
	t.title = fmt.Sprintf("Memory at %s IDs", grouped(t.records))
	job := load.Job{Work: load.Weigh, Packed: true, Capacity: t.records, Count: t.records}
	long := job
	long.Padding = longID - load.IDLength
	longName := fmt.Sprintf("seenlog, %s, %d-byte IDs", driverNames[onLibrdkafka], longID)
	return t.weigh(ctx, t.seenlogs(job, t.working(longName, ours, t.today, long)), func(name string, f load.Footprint) {
		t.note(name+": resident", bytesPerID, (f.Peak-f.Start)/float64(t.records))
		t.note(name+": heap", bytesPerID, f.Heap/float64(t.records))
	})
}

// weighScopes gives each arrangement room for the same number of IDs, and fills it.
func weighScopes(ctx context.Context, t *trial) error {
	total := handlers * t.capacity
	t.title += fmt.Sprintf(" with %s IDs each", grouped(t.capacity))
	arranged := func(name string, job load.Job) contender {
		job.Work, job.Packed = load.Weigh, true
		return t.working(name, ours, t.today, job)
	}
	return t.weigh(ctx, []contender{
		arranged("Twelve scopes", load.Job{Scopes: handlers, Capacity: total, Count: t.capacity}),
		arranged("One repository", load.Job{Capacity: total, Count: total}),
		arranged("Twelve repositories", load.Job{Topics: topics(handlers), Count: t.capacity}),
	}, func(name string, f load.Footprint) {
		t.note(name+": resident", mebibytes, f.Peak)
		t.note(name+": threads", threads, float64(f.Threads))
	})
}

// weigh gives each contender one turn, since the figures hardly depend on timing.
func (t *trial) weigh(ctx context.Context, contenders []contender, note func(name string, f load.Footprint)) error {
	for _, c := range contenders {
		if !t.includes(c) {
			continue
		}
		take, err := c.prepare(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		s, err := take(ctx, 1)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		note(c.name, s.Footprint)
	}
	return nil
}

// idle has long turns, to take in the periodic probes.
func idle(ctx context.Context, t *trial) error {
	t.turns = 1
	_, err := t.alternate(ctx, percentOfCore, t.seenlogs(load.Job{Work: load.Idle, Length: 3 * t.length})...)
	return err
}
