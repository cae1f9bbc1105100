// Package load is what the benchmark and its workers share: the IDs, the callers that offer them, and what is measured.
package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// BatchSize is how many IDs a batch holds.
	BatchSize = 1000
	// recheck is how many of a turn's last IDs are offered again, as duplicates.
	recheck = 100
)

// FirstID numbers a round's first ID. Every contender starts the round there.
func FirstID(round int) int64 { return int64(round+1) << 32 }

// fillIDs sets ids to the sequence's IDs from first on, with one allocation.
func fillIDs(ids []string, first int64) []string {
	var text strings.Builder
	text.Grow(len(ids) * IDLength)
	var scratch [IDLength]byte
	for i := range ids {
		text.Write(AppendID(scratch[:0], first+int64(i)))
		ids[i] = text.String()[i*IDLength:]
	}
	return ids
}

func IDs(first int64, count int) []string { return fillIDs(make([]string, count), first) }

// An Adder offers IDs in one call, and returns how many were new.
type Adder func(ctx context.Context, ids []string) (fresh int, err error)

// OneByOne makes an Adder for calls of one ID.
func OneByOne(add func(context.Context, string) (bool, error)) Adder {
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

func InBatches(add func(context.Context, []string) ([]bool, error)) Adder {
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
func (add Adder) expect(ctx context.Context, ids []string, want int) error {
	fresh, err := add(ctx, ids)
	if err == nil && fresh != want {
		err = fmt.Errorf("wrong answer: %d of %d IDs from %s on were taken for new, not %d", fresh, len(ids), ids[0], want)
	}
	return err
}

// ExpectDuplicates offers again the last of the count IDs from first on.
func (add Adder) ExpectDuplicates(ctx context.Context, first int64, count int) error {
	again := min(recheck, count)
	return add.expect(ctx, IDs(first+int64(count-again), again), 0)
}

// Preload adds the sequence's first count IDs, in batches.
func (add Adder) Preload(ctx context.Context, count int) error {
	for done := 0; done < count; done += BatchSize {
		ids := IDs(int64(done), min(BatchSize, count-done))
		if err := add.expect(ctx, ids, len(ids)); err != nil {
			return err
		}
	}
	return nil
}

// Callers each make one call after another.
type Callers struct{ Count, IDsPerCall int }

// Drive deals the callers out among the adders, and has them add new IDs until the time is up.
func (c Callers) Drive(length time.Duration, adders ...Adder) Turn {
	return func(ctx context.Context, round int) (Sample, error) {
		var taken atomic.Int64
		latencies := make([][]time.Duration, c.Count)
		callers, callCtx := errgroup.WithContext(ctx)
		began := time.Now()
		for caller := range c.Count {
			callers.Go(func() error {
				add, ids := adders[caller%len(adders)], make([]string, c.IDsPerCall)
				for {
					fillIDs(ids, FirstID(round)+taken.Add(int64(len(ids)))-int64(len(ids)))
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
			return Sample{}, err
		}
		elapsed := time.Since(began)

		for _, add := range adders {
			if err := add.ExpectDuplicates(ctx, FirstID(round), int(taken.Load())); err != nil {
				return Sample{}, err
			}
		}
		return Rate(slices.Concat(latencies...), c.IDsPerCall, elapsed), nil
	}
}

// ExpectWindow checks both edges of what a repository holds after reading the sequence's first count IDs.
func ExpectWindow(ctx context.Context, contains func(context.Context, string) (bool, error), count, capacity int) error {
	oldest := count - capacity
	for _, n := range []int{0, oldest - 1, oldest, oldest + capacity/2, count - 1} {
		if got, err := contains(ctx, IDs(int64(n), 1)[0]); err != nil || got != (n >= oldest) {
			return errors.Join(err, fmt.Errorf("wrong answer: Contains is %v for ID number %d of %d", got, n, count))
		}
	}
	return nil
}
