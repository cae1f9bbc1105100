package broadcast

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Follow hands on records as they arrive, from where the last Read ended, until
// the context ends or something fails. Each partition keeps its order. The slice
// that receive gets is valid only during the call.
func (t *Topic) Follow(ctx context.Context, receive func([]Record) error) error {
	return t.use(ctx, func(ctx context.Context) error {
		if t.assigned == 0 {
			return errors.New("follow needs a position: call Read first")
		}
		c := cursor{topic: t, next: t.progress.positions()[:t.assigned], movedAt: time.Now()}
		for {
			if err := c.followOnce(ctx, receive); err != nil {
				return fmt.Errorf("follow topic %q: %w", t.Name(), err)
			}
		}
	})
}

func (c *cursor) followOnce(ctx context.Context, receive func([]Record) error) error {
	if err := c.assignNewPartitions(); err != nil {
		return err
	}
	records, err := c.poll(ctx)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		return c.checkStall()
	}
	if err := receive(records); err != nil {
		return err
	}
	c.movedAt = time.Now() // a slow receiver is not a silent broker
	c.topic.progress.moveTo(c.next)
	return nil
}

func (c *cursor) assignNewPartitions() error {
	t := c.topic
	for p := int32(t.assigned); p < t.Partitions(); p++ {
		if err := t.reader.Add(p); err != nil {
			return t.breakOff(err)
		}
		c.next = append(c.next, 0)
		t.assigned++
	}
	return nil
}

// checkStall gives up on a reader that gets none of the records that are known to exist.
func (c *cursor) checkStall() error {
	short := c.topic.progress.shortOfEnds()
	switch {
	case short == nil:
		c.movedAt = time.Now()
	case time.Since(c.movedAt) > max(c.topic.cfg.timeout(), DefaultTimeout):
		return c.topic.breakOff(fmt.Errorf("no record comes, and %w", short))
	}
	return nil
}
