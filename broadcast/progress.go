package broadcast

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// progress is what the reading goroutine shares with the others: how far it has
// handed records on, and how far the topic is known to reach.
type progress struct {
	mu    sync.Mutex
	next  []int64       // by partition, the first offset not handed on
	ends  []int64       // by partition, the end as last seen
	moved chan struct{} // closed when next changes; nil if nobody waits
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
		p.next, p.ends = append(p.next, 0), append(p.ends, 0)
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

func (p *progress) lag() (lag int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, end := range p.ends {
		lag += max(0, end-p.next[i])
	}
	return lag
}

// shortOfEnds names a partition that is not read to its known end, or is nil.
func (p *progress) shortOfEnds() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return shortfall(p.next, p.ends)
}

func (p *progress) await(ctx context.Context, targets []int64) error {
	for {
		p.mu.Lock()
		short := shortfall(p.next, targets)
		if short != nil && p.moved == nil {
			p.moved = make(chan struct{})
		}
		moved := p.moved
		p.mu.Unlock()
		if short == nil {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), short)
		}
	}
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
