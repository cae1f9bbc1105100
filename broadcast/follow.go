package broadcast

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/seenlog/seenlog/internal/driver"
)

// Follow hands on records as they arrive, from where the last Read ended, until
// the context ends or something fails. Each partition keeps its order. The slice
// that receive gets is valid only during the call.
//
// A reader that fails or stalls is replaced, and no record is lost or repeated by that.
func (t *Topic) Follow(ctx context.Context, receive func([]Record) error) error {
	return t.use(ctx, func(ctx context.Context) error {
		if len(t.landmarks) == 0 {
			return errors.New("follow needs a position: call Read first")
		}
		c := cursor{topic: t, next: t.progress.positions()[:len(t.landmarks)], movedAt: time.Now()}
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
	switch {
	case errors.Is(err, driver.ErrFailed):
		return c.replaceReader(ctx, err)
	case err != nil:
		return err
	case len(records) == 0:
		return c.checkStall(ctx)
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
	for p := int32(len(c.next)); p < t.Partitions(); p++ {
		if err := t.reader.Add(p); err != nil {
			return t.breakOff(err)
		}
		c.next = append(c.next, 0)
		t.landmarks = append(t.landmarks, landmark{})
	}
	return nil
}

// checkStall replaces a reader that gets none of the records that are known to exist.
func (c *cursor) checkStall(ctx context.Context) error {
	short := c.topic.progress.shortOfEnds()
	switch {
	case short == nil:
		c.movedAt = time.Now()
	case time.Since(c.movedAt) > max(c.topic.cfg.timeout(), DefaultTimeout):
		return c.replaceReader(ctx, fmt.Errorf("no record comes, and %w", short))
	}
	return nil
}
