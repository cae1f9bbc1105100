package relay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
)

// trimMargin keeps expired records a little longer, for a judge that has yet to come to the expiry.
const trimMargin = time.Minute

// keeper expires IDs and trims the relay's topics. Two at once do no harm.
type keeper struct {
	*Relay
	horizon rules.Horizon
	sampled time.Time
	warned  bool
}

// expire is the keeper while this replica judges shard 0.
func (r *Relay) expire(ctx context.Context) error {
	k := &keeper{Relay: r}
	return r.persist(ctx, "cannot expire IDs just now", func() error {
		for pause.For(ctx, min(k.interval(), time.Second)) {
			if slices.Contains(r.member.assignment.now().Judges, 0) {
				if err := k.keep(ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// ttl is the journal's, which another replica may change at any time.
func (r *Relay) ttl() time.Duration { return ttlOf(r.journal.settings()) }

func ttlOf(settings record.Settings) time.Duration {
	return time.Duration(settings.TTL) * time.Millisecond
}

func (k *keeper) interval() time.Duration {
	return min(max(k.ttl()/16, 250*time.Millisecond), time.Minute)
}

func (k *keeper) keep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, k.cfg.Timeout)
	defer cancel()
	if err := k.snapshot(ctx); err != nil {
		return err
	}
	if time.Since(k.sampled) >= k.interval() || k.journal.settings().Leftovers != "" {
		sample, err := k.sample(ctx)
		if err != nil {
			return err
		}
		k.horizon.Add(sample)
		k.sampled = time.Now()
		if err := k.finishLeftovers(ctx, sample); err != nil {
			return err
		}
	}
	var expiry record.Expiry
	var moved bool
	ttl := k.ttl()
	k.journal.view(func(state *rules.Journal) { expiry, moved = k.horizon.Expiry(state.Streams, ttl) })
	if !moved {
		return nil
	}
	if err := k.tellShards(ctx, k.client, expiry); err != nil {
		return err
	}
	return k.trimClaims(ctx, time.Unix(int64(expiry), 0).Add(-trimMargin))
}

// sample asks where every source ends, also one that only other replicas copy.
func (k *keeper) sample(ctx context.Context) (rules.Sample, error) {
	sample := rules.Sample{At: k.journal.clock(), Ends: map[record.Place]rules.End{}}
	settings := k.journal.settings()
	for _, name := range append(slices.Clip(settings.Sources), settings.Leftovers) {
		if name == "" {
			continue
		}
		topic, err := k.topics.admin.Describe(ctx, name)
		if err == nil && topic.Partitions == 0 {
			err = fmt.Errorf("the source %q does not exist", name)
		}
		if err != nil {
			return sample, err
		}
		spans, err := k.spans(ctx, name, kafka.Partitions(topic.Partitions), kafka.ReadUncommitted)
		if err != nil {
			return sample, err
		}
		for partition, holds := range spans {
			place := record.Place{Topic: name, Partition: partition}
			var stream record.Stream
			k.journal.view(func(j *rules.Journal) { stream = j.Streams[place] })
			if stream.TopicID == topic.ID && holds.Epoch >= 0 && holds.Epoch < stream.Epoch {
				return sample, fmt.Errorf("%v: %w", place, errDeposedLeader)
			}
			if holds.Start < holds.End {
				sample.Ends[place] = rules.End{TopicID: topic.ID, Offset: holds.End}
			}
		}
	}
	return sample, nil
}

// trimClaims deletes the records from before a time. The journal hears of it first, so that a shard can tell this from a loss.
func (k *keeper) trimClaims(ctx context.Context, before time.Time) error {
	listed, err := k.admin.ListOffsetsAfterMilli(ctx, max(before.UnixMilli(), 0), k.cfg.Topic)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return fmt.Errorf("list the offsets of %q: %w", k.cfg.Topic, err)
	}
	floors := map[int32]int64{}
	k.journal.view(func(state *rules.Journal) {
		for shard, first := range listed[k.cfg.Topic] {
			// Without a timestamp, kadm gives the end, which may be past a record that came since.
			if first.Timestamp >= 0 && first.Offset > state.Floors[shard] && shard < k.settings.Shards {
				floors[shard] = first.Offset
			}
		}
	})
	if len(floors) == 0 {
		return nil
	}
	if _, err := k.journal.append(ctx, k.client, record.Entry{Floors: floors}); err != nil {
		return err
	}
	k.deleteBefore(ctx, k.cfg.Topic, floors)
	return nil
}

// snapshot writes one when it is due, and deletes the entries before the last.
func (k *keeper) snapshot(ctx context.Context) error {
	var snapshot *record.Snapshot
	var last int64
	k.journal.view(func(state *rules.Journal) {
		if last = state.SnapshotEnd; state.Next-last >= snapshotEvery {
			snapshot = state.Snapshot()
		}
	})
	if snapshot == nil {
		return nil
	}
	if _, err := k.journal.append(ctx, k.client, record.Entry{Snapshot: snapshot}); err != nil {
		return err
	}
	k.deleteBefore(ctx, k.journal.topic, map[int32]int64{0: last})
	return nil
}

// deleteBefore only frees disk, so what it misses a later call takes.
func (k *keeper) deleteBefore(ctx context.Context, topic string, offsets map[int32]int64) {
	var before kadm.Offsets
	for _, partition := range slices.Sorted(maps.Keys(offsets)) {
		before.AddOffset(topic, partition, offsets[partition], -1)
	}
	deleted, err := k.admin.DeleteRecords(ctx, before)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil && ctx.Err() == nil && !k.warned {
		k.warned = true
		k.cfg.Logger.Warn().Err(err).Str("topic", topic).
			Msg("cannot delete the records that are no longer needed, so the topic will grow; grant Delete on the relay's topics")
	}
}
