package broadcast

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// progress is what the reading goroutine shares with the others: how far it has
// handed records on, and how far the topic is known to reach.
type progress struct {
	mu    sync.Mutex
	next  []int64         // by partition, the first offset not handed on
	ends  []int64         // by partition, the end as last seen
	stuck []time.Duration // by partition, how long it was polled in vain short of that end
	moved chan struct{}   // closed when next changes; nil if nobody waits
}

func (p *progress) partitions() int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int32(len(p.next))
}

func (p *progress) grow(partitions int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.next) < partitions {
		p.next, p.ends, p.stuck = append(p.next, 0), append(p.ends, 0), append(p.stuck, 0)
	}
}

func (p *progress) positions() []int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.next)
}

func (p *progress) moveTo(next []int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	copy(p.next, next)
	if p.moved != nil {
		close(p.moved)
		p.moved = nil
	}
}

func (p *progress) aimAt(ends []int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	copy(p.ends, ends)
}

func (p *progress) lag() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return distance(p.next, p.ends)
}

// checkStall takes the positions that a poll has reached, before they are handed on, and its
// length. It names a partition that has stayed short of its end for too long, and then counts anew.
func (p *progress) checkStall(polled []int64, waited, patience time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, position := range polled {
		if position > p.next[i] || position >= p.ends[i] {
			p.stuck[i] = 0
		} else if p.stuck[i] += waited; p.stuck[i] > patience {
			clear(p.stuck)
			return fmt.Errorf("no record comes, and partition %d is at position %d, short of target %d", i, position, p.ends[i])
		}
	}
	return nil
}

// await waits for the targets, for as long as they keep coming nearer. Records beyond
// them do not count, or a busy partition would hide one that is stuck.
func (p *progress) await(ctx context.Context, targets []int64, patience time.Duration) error {
	stalled := time.NewTimer(patience)
	defer stalled.Stop()
	for nearest := int64(math.MaxInt64); ; {
		left, moved := p.watch(targets)
		if left == 0 {
			return nil
		}
		if left < nearest {
			nearest = left
			stalled.Reset(patience)
		}
		var err error
		select {
		case <-moved:
			continue
		case <-stalled.C:
			err = errSilence(patience)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if short := shortfall(p.positions(), targets); short != nil {
			return fmt.Errorf("%w: %w", err, short)
		}
	}
}

// watch returns the distance to the targets, and a channel that is closed at the next move.
func (p *progress) watch(targets []int64) (int64, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moved == nil {
		p.moved = make(chan struct{})
	}
	return distance(p.next, targets), p.moved
}

// distance counts the offsets that are still to be read before the targets.
func distance(next, targets []int64) (offsets int64) {
	for p, target := range targets {
		offsets += max(0, target-next[p])
	}
	return offsets
}

// shortfall names the first partition that is short of its target, or is nil.
func shortfall(next, targets []int64) error {
	for p, target := range targets {
		if next[p] < target {
			return fmt.Errorf("partition %d is at position %d, short of target %d", p, next[p], target)
		}
	}
	return nil
}
