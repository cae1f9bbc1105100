package inspect

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seenlog/seenlog/broadcast"
)

const probeInterval = 2 * time.Second

// Watch says which part of a state topic to show.
type Watch struct {
	// Since is where to begin. The zero time means the topic's present end.
	Since time.Time
	// StopAtEnd returns at the present end, instead of following.
	StopAtEnd bool
	// OnStart is called once nothing that is written can be missed any more.
	OnStart func()
	// OnRecords gets the records, gaps and markers among them. The slice is valid
	// only during the call.
	OnRecords func([]broadcast.Record) error
}

// Run hands on records until the context ends, or the topic is deleted or truncated.
func (w Watch) Run(ctx context.Context, cfg broadcast.Config) error {
	return WithTopic(ctx, cfg, func(topic *broadcast.Topic) error {
		if err := w.readPast(ctx, topic); err != nil || w.StopAtEnd {
			return err
		}
		following, ctx := errgroup.WithContext(ctx)
		following.Go(func() error { return topic.Follow(ctx, w.OnRecords) })
		following.Go(func() error { return probe(ctx, topic, cfg) })
		return following.Wait()
	})
}

func (w Watch) readPast(ctx context.Context, topic *broadcast.Topic) error {
	ends, err := topic.Ends(ctx)
	from := ends
	if err == nil && !w.Since.IsZero() {
		from, err = topic.OffsetsAt(ctx, w.Since)
	}
	if err != nil {
		return err
	}
	w.OnStart()
	return topic.Read(ctx, from, ends, w.OnRecords)
}

// probe finds new partitions, and keeps an outage from looking like a quiet topic.
func probe(ctx context.Context, topic *broadcast.Topic, cfg broadcast.Config) error {
	for current := true; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(probeInterval):
		}
		err := topic.CatchUp(ctx)
		if errors.Is(err, broadcast.ErrBroken) || ctx.Err() != nil {
			return err
		}
		if err != nil && current {
			cfg.Logger.Warn().Err(err).Msg("cannot confirm that the output is current")
		}
		current = err == nil
	}
}
