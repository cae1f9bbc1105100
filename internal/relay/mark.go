package relay

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/record"
)

// markShards writes to each shard that is empty. Until then, a command such as import
// would take the topic for an empty state topic, and write what the relay passes over.
func (r *Relay) markShards(ctx context.Context) error {
	spans, err := r.spans(ctx, r.cfg.Topic, kafka.Partitions(r.settings.Shards), kafka.ReadUncommitted)
	if err != nil {
		return err
	}
	var marks []*kgo.Record
	for shard, holds := range spans {
		if holds.Start == holds.End {
			marks = append(marks, ownRecord(r.cfg.Topic, shard, record.Expiry(0).Value()))
		}
	}
	return produce(ctx, r.client, marks...)
}
