package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/cli/topicread"
	"github.com/seenlog/seenlog/internal/cli/verify/compare"
	"github.com/seenlog/seenlog/internal/commitmeta"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay"
	public "github.com/seenlog/seenlog/relay"
)

// readJournal takes the relay's settings from its journal, and refuses flags that contradict them.
func (r *run) readJournal(ctx context.Context) error {
	if r.AtLeastOnce {
		return nil
	}
	if r.Topic == "" {
		r.TTL = cmp.Or(r.TTL, public.DefaultTTL)
		return nil
	}
	quiet := topicread.Reader{Cluster: r.Reader.Cluster, Timeout: r.Reader.Timeout} // these do not count for the progress
	if _, err := quiet.Open(ctx, r.Topic, kafka.ReadCommitted); err != nil {
		return err
	}
	_, err := quiet.Open(ctx, r.Topic+record.JournalSuffix, kafka.ReadCommitted)
	if errors.Is(err, kafka.ErrMissing) {
		return fmt.Errorf("%w: %q has no journal, so it is not an exactly-once relay's topic; correct --topic, or give --at-least-once", ErrOtherRelay, r.Topic)
	}
	if err != nil {
		return err
	}
	if r.journal, err = r.ReadJournal(ctx); err != nil {
		return fmt.Errorf("read the journal of %q: %w", r.Topic, err)
	}
	settings := r.journal.Settings
	switch rule := relay.RuleName(r.ID); {
	case settings.Target != r.To:
		return fmt.Errorf("%w: the relay of %q copies to %q, not to %q", ErrOtherRelay, r.Topic, settings.Target, r.To)
	case !slices.Equal(settings.Sources, slices.Sorted(slices.Values(r.From))):
		return fmt.Errorf("%w: the relay of %q copies from %q; give each of those with --from, and no other", ErrOtherRelay, r.Topic, settings.Sources)
	case settings.Rule != rule:
		return fmt.Errorf("%w: the relay of %q reads IDs from %s, not from %s", ErrOtherRelay, r.Topic, settings.Rule, rule)
	}
	r.TTL, r.report.HasJournal = time.Duration(settings.TTL)*time.Millisecond, true
	r.setup.TTLs = settings.TTLs
	return nil
}

// groupOffsets are a group's, and the ID of their cluster.
type groupOffsets struct {
	stored  map[record.Place]kafka.GroupOffset
	cluster string
}

func (r *run) groupOffsets(ctx context.Context) (groupOffsets, error) {
	offsets := groupOffsets{stored: map[record.Place]kafka.GroupOffset{}}
	if r.Group == "" || r.journal != nil {
		return offsets, nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.Reader.Timeout)
	defer cancel()
	cluster := r.Reader.Cluster
	err := cluster.Guard(ctx, func(ctx context.Context) error {
		stored, err := kafka.Retry(ctx, func() ([]kafka.GroupOffset, error) { return cluster.GroupOffsets(ctx, r.Group) })
		if err != nil {
			return err
		}
		for _, offset := range stored {
			offsets.stored[record.Place{Topic: offset.Topic, Partition: offset.Partition}] = offset
		}
		offsets.cluster, err = kafka.Retry(ctx, func() (string, error) { return cluster.ClusterID(ctx) })
		return err
	})
	if err != nil {
		return offsets, fmt.Errorf("fetch the offsets of group %q: %w", r.Group, cluster.Explain(err))
	}
	return offsets, nil
}

// done returns the offset below which the relay has finished a source's partition, and whether it has begun that.
func (r *run) done(place record.Place, topicID string, offsets groupOffsets) (offset int64, begun bool) {
	if r.journal != nil {
		if stream, known := r.journal.Streams[place]; known && stream.TopicID == topicID {
			return max(stream.Next, 0), true
		}
		return 0, false
	}
	stored, found := offsets.stored[place]
	if !found || stored.Offset < 0 || !commitmeta.Parse(&stored.Metadata).AppliesTo(commitmeta.Origin{ClusterID: offsets.cluster, TopicID: topicID}) {
		return compare.Unknown, false
	}
	return stored.Offset, true
}

// noteLostLogs marks the copies whose originals may have gone when a source was recreated or truncated.
func (r *run) noteLostLogs(source *topicread.Topic) {
	if r.journal == nil {
		return
	}
	for place, stream := range r.journal.Streams {
		partition := r.targetOf(place.Partition)
		if place.Topic != source.Name || int(partition) >= len(r.setup.Target) {
			continue
		}
		lost := stream.Lost
		if stream.TopicID != source.ID { // the relay has not come to the new topic, or that lacks this partition
			lost = record.LostLog{UnixMilli: time.Now().UnixMilli(), TargetEnd: r.target.Partitions[partition].End}
		}
		all := &r.setup.Target[partition].Lost
		all.UnixMilli, all.TargetEnd = max(all.UnixMilli, lost.UnixMilli), max(all.TargetEnd, lost.TargetEnd)
	}
}

func (r *run) targetOf(partition int32) int32 {
	switch {
	case r.journal == nil:
		return partition % int32(len(r.target.Partitions))
	case r.journal.Settings.Fold > 0:
		return partition % r.journal.Settings.Fold
	}
	return partition
}

// starts returns, for each partition, the offset of the first record that has to be copied.
func (r *run) starts(ctx context.Context, source *topicread.Topic) ([]int64, error) {
	since, partitions := r.Since, len(source.Partitions)
	if r.journal != nil {
		own, given := r.journal.Settings.Since[source.Name]
		if given && (r.Relative || since.UnixMilli() <= own.UnixMilli) {
			since, partitions = time.UnixMilli(own.UnixMilli), min(partitions, int(own.Partitions))
		}
	}
	if since.IsZero() {
		return make([]int64, len(source.Partitions)), nil
	}
	if r.report.Since.IsZero() || since.Before(r.report.Since) {
		r.report.Since, r.setup.Since = since.UTC(), since.UnixMilli()
	}
	offsets, err := r.Reader.OffsetsAt(ctx, source, since)
	if err != nil {
		return nil, err
	}
	clear(offsets[partitions:]) // the relay reads a partition that was added later from its start
	return offsets, nil
}
