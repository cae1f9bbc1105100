//go:build integration

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
	"github.com/seenlog/seenlog/repository"
)

const (
	// Three brokers on a small machine serve few round trips, so many calls share each.
	setCallers   = 256
	setBeat      = 800 * time.Millisecond
	callsPerBeat = 2
	// All callers share hotIDs IDs, and move on to new ones every hotFor. That
	// keeps each ID's history short enough to check.
	hotIDs = 96
	hotFor = setBeat
)

// set is the part of a repository that must be linearizable.
type set interface {
	Add(ctx context.Context, id string) (bool, error)
	Remove(ctx context.Context, id string) (bool, error)
	Contains(ctx context.Context, id string) (bool, error)
}

type setCaller struct {
	*replica
	set  set
	dice *rand.Rand
	// unsure are the IDs whose Add had an unknown outcome.
	unsure []uint32
}

func (r *replica) startSetCallers(ctx context.Context, s set) {
	for i := range uint32(setCallers) {
		c := &setCaller{replica: r, set: s, dice: r.random(i)}
		r.workers.Go(func() {
			for r.awaitBeat(ctx, setBeat) {
				for range callsPerBeat {
					c.step(ctx)
				}
			}
		})
	}
}

func (c *setCaller) step(ctx context.Context) {
	kinds := [...]history.Kind{history.Add, history.Add, history.Remove, history.Contains}
	answered := c.call(ctx, kinds[c.dice.IntN(len(kinds))], c.pickKey())
	// Once Kafka answers again, ask for the win that a failed Add may have left.
	if answered && len(c.unsure) > 0 {
		key := c.unsure[0]
		c.unsure = c.unsure[1:]
		c.call(ctx, history.Add, key)
	}
}

// pickKey sometimes goes back to an old ID, which has been through compaction
// and replay since.
func (c *setCaller) pickKey() uint32 {
	firstHot := uint32(c.Clock.now()/hotFor) * hotIDs
	if c.dice.IntN(5) == 0 {
		return c.dice.Uint32N(firstHot + hotIDs)
	}
	return firstHot + c.dice.Uint32N(hotIDs)
}

// patience is now and then too short for a round trip, and else for many a fault.
func (c *setCaller) patience() time.Duration {
	if c.dice.IntN(50) == 0 {
		return within(c.dice, 0, 5*time.Millisecond)
	}
	return within(c.dice, 500*time.Millisecond, 8*time.Second)
}

func (c *setCaller) call(ctx context.Context, kind history.Kind, key uint32) (answered bool) {
	method := c.set.Add
	switch kind {
	case history.Remove:
		method = c.set.Remove
	case history.Contains:
		method = c.set.Contains
	}
	e := c.journal.begin()
	e.record(kind, key, history.Pending)
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	answer, err := method(ctx, idOf(key))

	result := history.Failed
	switch {
	case err == nil && answer:
		result = history.True
	case err == nil:
		result = history.False
	case errors.Is(err, repository.ErrUnknownOutcome):
		result = history.Unknown
	}
	e.record(kind, key, result)
	if kind == history.Add && result == history.Unknown {
		c.unsure = append(c.unsure, key)
	}
	return err == nil
}

func within(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}
