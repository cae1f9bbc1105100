package relay

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/seenlog/seenlog/internal/pause"
)

// progressInterval is how often a restore is reported.
const progressInterval = 2 * time.Second

// shards are those that a replica judges or follows.
type shards struct {
	held latest[map[int32]*shard] // each map is never changed
}

// warm returns those that have been read to their ends.
func (s *shards) warm() (numbers []int32) {
	held := s.held.now()
	for _, number := range slices.Sorted(maps.Keys(held)) {
		if held[number].warm.Load() {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// progress sums up the restores, and reports whether any is under way.
func (s *shards) progress() (all Progress, restoring bool) {
	for _, held := range s.held.now() {
		all.Read += held.restored.Load()
		all.Total += held.toRestore.Load()
		restoring = restoring || !held.warm.Load()
	}
	return all, restoring
}

// holdShards runs the shards of each assignment, until ctx ends or one has a final fault.
func (r *Relay) holdShards(ctx context.Context) (err error) {
	var running sync.WaitGroup
	var once sync.Once
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	for ctx.Err() == nil {
		now, changed := r.member.assignment.get()
		if !r.member.leaving.Load() { // one that leaves needs verdicts to finish, and its successors may be leaving too
			was, held := r.shards.held.now(), map[int32]*shard{}
			for _, number := range slices.Concat(now.Judges, now.Follows) {
				s := was[number]
				if s == nil {
					s = &shard{relay: r, number: number, done: make(chan struct{})}
					work, stop := context.WithCancel(ctx)
					s.stop = stop
					running.Go(func() {
						defer close(s.done)
						if fault := s.run(work); fault != nil {
							once.Do(func() { err = fault })
							stopAll()
						}
					})
				}
				s.judges.set(slices.Contains(now.Judges, number))
				held[number] = s
			}
			r.shards.held.set(held)
			var stopped []*shard
			for number, s := range was {
				if held[number] == nil {
					s.stop()
					stopped = append(stopped, s)
				}
			}
			for _, s := range stopped {
				<-s.done
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	stopAll()
	running.Wait()
	return err
}

// reportRestores tells of a restore that takes a while: every few seconds, and at its end.
func (r *Relay) reportRestores(ctx context.Context) error {
	var was, reported bool
	for pause.For(ctx, progressInterval) {
		progress, restoring := r.shards.progress()
		if restoring && (was || progress.Read > 0) || reported {
			progress.IDs = r.windows.stats().IDs
			r.cfg.OnRestore(progress)
			reported = restoring
		}
		was = restoring
	}
	return nil
}
