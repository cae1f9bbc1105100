package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/seenlog/seenlog/internal/cli/verify/compare"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/record"
)

// mostUnjudged bounds the claims that wait for their checkpoint. Of any more, the verdict is not learnt.
const mostUnjudged = 1 << 20

// readClaims notes the IDs that were removed or imported. Once retention has cut both sides, a record without a copy
// may be the duplicate of one that is gone, so it then notes the relay's verdicts too.
func (r *run) readClaims(ctx context.Context) error {
	if r.claims == nil {
		return nil
	}
	verdicts := r.newVerdicts()
	starts := make([]int64, len(r.claims.Partitions))
	err := r.Reader.Read(ctx, r.claims, func(read *kafka.Record) error {
		starts[read.Partition] = cmp.Or(starts[read.Partition], read.Timestamp.UnixMilli())
		message := record.Message{Value: read.Value}
		for _, header := range read.Headers {
			message.SetHeader(header.Key, header.Value)
		}
		change, err := record.DecodeChange(&message)
		if err != nil && !errors.Is(err, record.ErrNotChangelog) && !errors.Is(err, record.ErrOldChangelog) {
			return err
		}
		switch change := change.(type) {
		case record.Removals:
			r.noteAll(change, compare.Removed)
		case record.Seeds:
			r.noteAll(change.IDs, compare.Seeded)
		case *record.Claims:
			verdicts.await(read.Partition, read.Offset, change.List)
		case *record.Checkpoint:
			verdicts.settle(read.Partition, change)
		}
		return r.sortError()
	})
	for shard, read := range r.claims.Partitions {
		if isCut(read) {
			r.setup.RemovalsFrom = max(r.setup.RemovalsFrom, cmp.Or(starts[shard], r.setup.Now))
		}
	}
	return err
}

func (r *run) noteAll(ids []record.Fingerprint, mark compare.Mark) {
	for _, id := range ids {
		r.comparison.Note(compare.KeyOf(id), mark)
	}
}

// verdicts holds each shard's claims until a checkpoint says which of them lost.
type verdicts struct {
	comparison *compare.Comparison
	streams    map[uint32]int32 // by run; empty if no verdict is wanted
	waiting    map[int32][]claimsAt
	count      int
}

type claimsAt struct {
	offset int64
	list   []record.RelayClaim
}

func (r *run) newVerdicts() *verdicts {
	v := &verdicts{comparison: r.comparison, streams: map[uint32]int32{}, waiting: map[int32][]claimsAt{}}
	if !slices.ContainsFunc(r.setup.Target, func(log compare.Log) bool { return log.Start > 0 || log.Holes }) {
		return v
	}
	for s, place := range r.report.Streams {
		stream := r.journal.Streams[place]
		for _, run := range stream.Runs {
			v.streams[run.Number] = int32(s)
		}
		if stream.Lost.UnixMilli > 0 { // a former run's offsets may be those of the log that is gone
			continue
		}
		for _, number := range stream.FormerRuns {
			v.streams[number] = int32(s)
		}
	}
	return v
}

func (v *verdicts) await(shard int32, offset int64, claims []record.RelayClaim) {
	if len(v.streams) > 0 && v.count+len(claims) <= mostUnjudged {
		v.waiting[shard] = append(v.waiting[shard], claimsAt{offset, claims})
		v.count += len(claims)
	}
}

func (v *verdicts) settle(shard int32, checkpoint *record.Checkpoint) {
	losers := map[int64][]int32{}
	for _, in := range checkpoint.Losers {
		losers[in.Offset] = in.Indexes
	}
	waiting := v.waiting[shard]
	for ; len(waiting) > 0 && waiting[0].offset < checkpoint.To; waiting = waiting[1:] {
		v.count -= len(waiting[0].list)
		for i, claim := range waiting[0].list {
			mark := compare.Won
			if _, lost := slices.BinarySearch(losers[waiting[0].offset], int32(i)); lost {
				mark = compare.Dropped
			}
			stream, known := v.streams[claim.Run]
			if !known {
				stream = compare.Unknown
			}
			v.comparison.Judged(compare.KeyOf(claim.ID), mark, stream, claim.Offset)
		}
	}
	v.waiting[shard] = waiting
}
