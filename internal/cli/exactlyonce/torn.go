package exactlyonce

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/commitmeta"
)

// Kafka can tear a transaction. A coordinator that crashes, and is back before its session has ended,
// carries out the commits that are in its log and in no other, on the partitions that it can reach.
// Its successor takes them for open. A repeated commit makes such a transaction whole; an abort tears it.

// end commits. Neither a stop nor a rebalance cuts that short, since an abort would follow.
func (w *writer) end(ctx context.Context, tx *transaction) error {
	w.ending.Lock()
	defer w.ending.Unlock()
	if ctx.Err() != nil {
		return fmt.Errorf("commit: %w", context.Cause(ctx))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), w.relay.cfg.Tuning.Transaction)
	defer cancel()
	unanswered := w.strays.commits.Load()
	err := w.client.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil || w.strays.commits.Load() > unanswered {
		w.doubt(tx.producer, "a commit got no answer, and could not be repeated in time. "+
			"If a broker has just crashed and come straight back, Kafka may have carried out only a part of it")
	}
	return fmt.Errorf("commit: %w", err)
}

// checkMarker takes a transaction's marker from one of the relay's own topics.
func (t *term) checkMarker(marker *kgo.Record) {
	if t.shards[marker.Partition].commits.contradictedBy(marker) {
		// From Kafka 4 on, a marker has the epoch after that of its records. Before, these two markers cannot meet.
		t.doubt(producer{marker.ProducerID, marker.ProducerEpoch - 1}, "Kafka both committed and aborted the transaction that ended at "+
			marker.Timestamp.UTC().Format(time.RFC3339)+", as it can when a broker crashes and comes straight back")
	}
}

func (t *term) doubt(about producer, why string) {
	t.relay.counts.doubtful.Add(1)
	t.log.Warn().Int64("producer_id", about.id).Int16("producer_epoch", about.epoch).
		Msg(why + "; its events may be lost or repeated, so compare the target with the source around that time")
}

// commitsSeen is what a shard knows of transactions that were committed somewhere. Each is named as its markers are.
type commitsSeen struct {
	offset *producer       // the one that holds the group's offset
	latest map[int64]int16 // each producer's last in the relay's own topics
}

// noteOffset takes the metadata of the group's offset.
func (c *commitsSeen) noteOffset(metadata *string) {
	if tx, ok := commitmeta.ParseTransaction(metadata); ok {
		c.offset = &producer{tx.ProducerID, tx.Epoch + 1}
	}
}

// contradictedBy reports, once, an abort in the epoch of a commit. The relay aborts only by taking a new epoch.
func (c *commitsSeen) contradictedBy(marker *kgo.Record) bool {
	var key kmsg.ControlRecordKey
	if key.ReadFrom(marker.Key) != nil {
		return false
	}
	if key.Type == kmsg.ControlRecordKeyTypeCommit {
		c.latest[marker.ProducerID] = marker.ProducerEpoch
		return false
	}
	epoch, committed := c.latest[marker.ProducerID]
	delete(c.latest, marker.ProducerID)
	if c.offset != nil && *c.offset == (producer{marker.ProducerID, marker.ProducerEpoch}) {
		c.offset = nil
		return true
	}
	return committed && epoch == marker.ProducerEpoch
}
