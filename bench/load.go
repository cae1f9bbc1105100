package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seenlog/seenlog/integration/camel"
)

const (
	batchSize = 1000
	// recheck is how many of a turn's last IDs are offered again, as duplicates.
	recheck = 100
)

// firstID numbers a round's first ID. Every contender starts the round there.
func firstID(round int) int64 { return int64(round+1) << 32 }

// fillIDs sets ids to the sequence's IDs from first on, with one allocation.
func fillIDs(ids []string, first int64) []string {
	var text strings.Builder
	text.Grow(len(ids) * camel.IDLength)
	var scratch [camel.IDLength]byte
	for i := range ids {
		text.Write(camel.AppendID(scratch[:0], first+int64(i)))
		ids[i] = text.String()[i*camel.IDLength:]
	}
	return ids
}

func makeIDs(first int64, count int) []string { return fillIDs(make([]string, count), first) }

// An adder offers IDs in one call, and returns how many were new.
type adder func(ctx context.Context, ids []string) (fresh int, err error)

// oneByOne makes an adder for calls of one ID.
func oneByOne(add func(context.Context, string) (bool, error)) adder {
	return func(ctx context.Context, ids []string) (fresh int, err error) {
		for _, id := range ids {
			first, err := add(ctx, id)
			if err != nil {
				return 0, err
			}
			if first {
				fresh++
			}
		}
		return fresh, nil
	}
}

func inBatches(add func(context.Context, []string) ([]bool, error)) adder {
	return func(ctx context.Context, ids []string) (fresh int, err error) {
		answers, err := add(ctx, ids)
		for _, first := range answers {
			if first {
				fresh++
			}
		}
		return fresh, err
	}
}

// expect offers IDs, and fails unless so many of them were new.
func (add adder) expect(ctx context.Context, ids []string, want int) error {
	fresh, err := add(ctx, ids)
	if err == nil && fresh != want {
		err = fmt.Errorf("wrong answer: %d of %d IDs from %s on were taken for new, not %d", fresh, len(ids), ids[0], want)
	}
	return err
}

// expectDuplicates offers again the last of the count IDs from first on.
func (add adder) expectDuplicates(ctx context.Context, first int64, count int) error {
	again := min(recheck, count)
	return add.expect(ctx, makeIDs(first+int64(count-again), again), 0)
}

// preload adds the sequence's first count IDs.
func (add adder) preload(ctx context.Context, count int) error {
	for done := 0; done < count; done += batchSize {
		ids := makeIDs(int64(done), min(batchSize, count-done))
		if err := add.expect(ctx, ids, len(ids)); err != nil {
			return err
		}
	}
	return nil
}

// A load is callers that each make one call after another.
type load struct{ callers, idsPerCall int }

// drive deals the callers out among the adders, and has them add new IDs until the time is up.
func (l load) drive(length time.Duration, adders ...adder) turn {
	return func(ctx context.Context, round int) (sample, error) {
		var taken atomic.Int64
		latencies := make([][]time.Duration, l.callers)
		callers, callCtx := errgroup.WithContext(ctx)
		began := time.Now()
		for caller := range l.callers {
			callers.Go(func() error {
				add, ids := adders[caller%len(adders)], make([]string, l.idsPerCall)
				for {
					fillIDs(ids, firstID(round)+taken.Add(int64(len(ids)))-int64(len(ids)))
					called := time.Since(began)
					if err := add.expect(callCtx, ids, len(ids)); err != nil {
						return err
					}
					answered := time.Since(began)
					latencies[caller] = append(latencies[caller], answered-called)
					if answered >= length {
						return nil
					}
				}
			})
		}
		if err := callers.Wait(); err != nil {
			return sample{}, err
		}
		elapsed := time.Since(began)

		for _, add := range adders {
			if err := add.expectDuplicates(ctx, firstID(round), int(taken.Load())); err != nil {
				return sample{}, err
			}
		}
		return rateOf(slices.Concat(latencies...), l.idsPerCall, elapsed), nil
	}
}
