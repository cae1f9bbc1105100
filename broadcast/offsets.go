package broadcast

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// Starts returns the first offset of each partition.
func (t *Topic) Starts(ctx context.Context) ([]int64, error) {
	return t.offsets(ctx, kafka.EarliestOffsetSpec)
}

// Ends returns the offset after the last readable one of each partition.
func (t *Topic) Ends(ctx context.Context) ([]int64, error) {
	return t.offsets(ctx, kafka.LatestOffsetSpec)
}

// OffsetsAt returns, for each partition, the first offset whose timestamp is not
// before the given time, or the partition's end if there is none.
func (t *Topic) OffsetsAt(ctx context.Context, at time.Time) ([]int64, error) {
	// Ends first: a record that arrives between the two must not be passed over.
	offsets, err := t.Ends(ctx)
	if err != nil {
		return nil, err
	}
	found, err := t.offsets(ctx, kafka.NewOffsetSpecForTimestamp(max(0, at.UnixMilli())))
	if err != nil {
		return nil, err
	}
	for p := range offsets {
		if found[p] >= 0 {
			offsets[p] = found[p]
		}
	}
	return offsets, nil
}

func (t *Topic) offsets(ctx context.Context, spec kafka.OffsetSpec) (offsets []int64, err error) {
	err = t.use(ctx, func(ctx context.Context) error {
		offsets, err = t.listOffsets(ctx, spec)
		return err
	})
	return offsets, err
}

func (t *Topic) listOffsets(ctx context.Context, spec kafka.OffsetSpec) ([]int64, error) {
	offsets := make([]int64, t.Partitions())
	query := make(map[kafka.TopicPartition]kafka.OffsetSpec, len(offsets))
	for p := range int32(len(offsets)) {
		query[kafka.TopicPartition{Topic: &t.cfg.Topic, Partition: p}] = spec
	}
	request := func(ctx context.Context) error {
		answers, err := kafkaclient.ListOffsets(ctx, t.admin, query)
		for _, answer := range answers {
			offsets[answer.Partition] = int64(answer.Offset)
		}
		return err
	}
	if err := t.persist(ctx, request); err != nil {
		return nil, fmt.Errorf("list the offsets of topic %q: %w", t.cfg.Topic, err)
	}
	return offsets, nil
}

// CatchUp waits until Follow has handed on every record that the topic held
// when the call began. On its way it finds new partitions, and breaks off if the
// topic was deleted, recreated or truncated.
func (t *Topic) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.cfg.timeout())
	defer cancel()
	return t.use(ctx, func(ctx context.Context) error {
		if err := t.checkIdentity(ctx); err != nil {
			return err
		}
		return t.awaitEnds(ctx)
	})
}

func (t *Topic) awaitEnds(ctx context.Context) error {
	before := t.progress.positions()
	ends, err := t.listOffsets(ctx, kafka.LatestOffsetSpec)
	if err != nil {
		return err
	}
	for p, position := range before {
		if ends[p] < position {
			return t.breakOff(fmt.Errorf("partition %d was truncated to offset %d, and we had read up to %d", p, ends[p], position))
		}
	}
	t.progress.aimAt(ends)
	return t.progress.await(ctx, ends)
}

// checkIdentity compares the topic with the one that Connect found. Clients
// carry on into a recreated topic without a word.
func (t *Topic) checkIdentity(ctx context.Context) error {
	var found kafka.TopicDescription
	err := t.persist(ctx, func(ctx context.Context) (err error) {
		found, err = t.describe(ctx)
		return err
	})
	switch {
	case errors.Is(err, ErrTopicMissing):
		return t.breakOff(errors.New("it was deleted"))
	case err != nil:
		return err
	case found.TopicID.String() != t.id:
		return t.breakOff(errors.New("it was deleted and created again"))
	}
	t.progress.grow(len(found.Partitions))
	return nil
}
