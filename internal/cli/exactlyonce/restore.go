package exactlyonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/diskwindow"
	"github.com/seenlog/seenlog/internal/record"
)

const progressInterval = 2 * time.Second

// Progress says how far a restore is.
type Progress struct {
	Read, Total int64 // offsets of the changelog
	IDs         int64
}

// restoration brings a term's shards up to the changelog's end.
type restoration struct {
	*term
	client   *kgo.Client
	left     map[int32]span
	progress Progress
}

// restore starts each partition as soon as its shard is whole, so that a large one holds up no other.
func (t *term) restore(ctx context.Context) error {
	r := &restoration{term: t, left: map[int32]span{}}
	if t.dedupes {
		t.state.Store(StateRestoring)
		defer t.relay.counts.restoreLag.Store(0)
		if err := r.plan(ctx); err != nil {
			return err
		}
	}
	for _, partition := range t.partitions {
		if _, behind := r.left[partition]; !behind {
			t.startReading(partition)
		}
	}
	if len(r.left) > 0 {
		if err := r.run(ctx); err != nil {
			return err
		}
	}
	t.state.Store(StateRunning)
	return nil
}

// plan finds what each shard lacks. The offsets are stable by now, so every record that will ever
// be committed by an earlier owner lies below the end.
func (r *restoration) plan(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.relay.cfg.Timeout)
	defer cancel()
	spans, err := listSpans(ctx, r.reader, r.relay.cfg.Changelog, r.partitions)
	if err != nil {
		return err
	}
	for partition, holds := range spans {
		s := r.shards[partition]
		if next := s.disk.Next(); next > holds.end {
			r.log.Warn().Int32("shard", partition).Int64("folder", next).Int64("changelog", holds.end).
				Msg("the folder is ahead of the changelog, which has lost records; restoring the shard anew")
			if err := s.checked(s.disk.Reset()); err != nil {
				return err
			}
		}
		if lacks := (span{max(s.disk.Next(), holds.start), holds.end}); lacks.start < lacks.end {
			r.left[partition] = lacks
			r.progress.Total += lacks.end - lacks.start
		}
	}
	return nil
}

func (r *restoration) run(ctx context.Context) (err error) {
	if r.client, err = r.newReader(ctx); err != nil {
		return err
	}
	defer r.client.Close()
	from := map[int32]kgo.Offset{}
	for partition, lacks := range r.left {
		from[partition] = kgo.NewOffset().At(lacks.start)
	}
	r.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{r.relay.cfg.Changelog: from})

	reported, nextReport := false, time.Now().Add(progressInterval)
	for len(r.left) > 0 {
		r.relay.counts.restoreLag.Store(r.progress.Total - r.progress.Read)
		untilReport, cancel := context.WithDeadline(ctx, nextReport)
		fetches := r.client.PollFetches(untilReport)
		cancel()
		if err := cmp.Or(ctx.Err(), fetches.Err()); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("read the changelog %q: %w", r.relay.cfg.Changelog, err)
		}
		for read := range fetches.RecordsAll() {
			if err := r.apply(read); err != nil {
				return err
			}
		}
		if len(r.left) == 0 && reported || len(r.left) > 0 && !time.Now().Before(nextReport) {
			r.relay.cfg.OnRestore(r.progress)
			reported, nextReport = true, time.Now().Add(progressInterval)
		}
	}
	return nil
}

// apply takes a committed record, or a transaction's marker.
func (r *restoration) apply(read *kgo.Record) error {
	lacks, behind := r.left[read.Partition]
	if !behind {
		return nil
	}
	var ids []diskwindow.Fingerprint
	if !read.Attrs.IsControl() && r.relay.clock.earliest().Sub(read.Timestamp) <= r.relay.cfg.TTL {
		var err error
		if _, ids, err = record.DecodeChangelog(messageOf(read)); err != nil && !errors.Is(err, record.ErrNotChangelog) {
			return finalf("the changelog %q cannot be read at partition %d offset %d: %w", read.Topic, read.Partition, read.Offset, err)
		}
	}
	next := read.Offset + 1
	if err := r.shards[read.Partition].store(ids, read.Timestamp, next); err != nil {
		return err
	}
	r.progress.IDs += int64(len(ids))
	r.progress.Read += min(next, lacks.end) - lacks.start
	r.left[read.Partition] = span{next, lacks.end}
	if next >= lacks.end {
		delete(r.left, read.Partition)
		r.client.PauseFetchPartitions(map[string][]int32{read.Topic: {read.Partition}})
		r.startReading(read.Partition)
	}
	return nil
}
