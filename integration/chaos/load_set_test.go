//go:build integration

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
	"github.com/seenlog/seenlog/repository"
)

const (
	// Three brokers on a small machine serve few round trips, so many calls share each.
	setBeat      = 800 * time.Millisecond
	callsPerBeat = 2
	batchSize    = 8
	// clearEvery is the mean time between one replica's clears.
	clearEvery = 45 * time.Second
)

// set is the part of a repository that history.CheckSet judges.
type set interface {
	Add(ctx context.Context, id string) (bool, error)
	AddBatch(ctx context.Context, ids []string) ([]bool, error)
	Remove(ctx context.Context, id string) (bool, error)
	Contains(ctx context.Context, id string) (bool, error)
}

type setCaller struct {
	*replica
	topic stateTopic
	set   set
	dice  *rand.Rand
	// unsure are the IDs whose Add failed, and may have won.
	unsure []uint32
}

func (r *replica) startSetCallers(ctx context.Context, topic stateTopic, s set) {
	for i := range topic.callers {
		c := &setCaller{replica: r, topic: topic, set: s, dice: r.random(topic, i)}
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
	kinds := [...]history.Kind{history.Add, history.Add, history.Add, history.Remove, history.Contains, history.Contains}
	kind, keys := kinds[c.dice.IntN(len(kinds))], []uint32{c.pickKey()}
	if c.dice.IntN(16) == 0 {
		for kind = history.AddBatch; len(keys) < batchSize; {
			if key := c.pickKey(); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	// Once Kafka answers again, ask for the wins that failed Adds may have left.
	if c.try(ctx, kind, keys) && len(c.unsure) > 0 {
		keys, c.unsure = c.unsure[:1], c.unsure[1:]
		c.try(ctx, history.Add, keys)
	}
}

// pickKey mostly takes one of the beat's new IDs, which all callers share. That keeps
// each ID's history short. Otherwise it goes back to an ID that may since have been
// compacted, replayed, cleared, evicted or left to expire.
func (c *setCaller) pickKey() uint32 {
	beat := uint32(c.Clock.now() / setBeat)
	if c.dice.IntN(3) == 0 {
		beat -= c.dice.Uint32N(min(beat, c.topic.reach) + 1)
	}
	perBeat := c.topic.callers * 3 / 4
	return beat*perBeat + c.dice.Uint32N(perBeat)
}

// try is now and then too impatient for a round trip, and else for many a fault.
func (c *setCaller) try(ctx context.Context, kind history.Kind, keys []uint32) (answered bool) {
	patience := within(c.dice, 500*time.Millisecond, 8*time.Second)
	if c.dice.IntN(50) == 0 {
		patience = within(c.dice, 0, 5*time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result := c.call(ctx, kind, keys...)
	if result == history.Unknown && kind != history.Remove {
		c.unsure = append(c.unsure, keys...)
	}
	return result == history.True || result == history.False
}

// call journals a call, and returns its result for the last ID.
func (c *setCaller) call(ctx context.Context, kind history.Kind, keys ...uint32) (result history.Result) {
	e := c.journal.begin(c.topic)
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i] = idOf(key)
		e.record(kind, key, history.Pending)
	}
	answers := make([]bool, 1)
	var err error
	switch kind {
	case history.Add:
		answers[0], err = c.set.Add(ctx, ids[0])
	case history.Remove:
		answers[0], err = c.set.Remove(ctx, ids[0])
	case history.Contains:
		answers[0], err = c.set.Contains(ctx, ids[0])
	default:
		answers, err = c.set.AddBatch(ctx, ids)
	}
	for i, key := range keys {
		result = resultOf(err == nil && answers[i], err)
		e.record(kind, key, result)
	}
	return result
}

func resultOf(answer bool, err error) history.Result {
	switch {
	case errors.Is(err, repository.ErrUnknownOutcome):
		return history.Unknown
	case err != nil:
		return history.Failed
	case answer:
		return history.True
	}
	return history.False
}

// clearNowAndThen clears first within a few seconds, so that a short run has clears too.
func (r *replica) clearNowAndThen(ctx context.Context, topic stateTopic, repo *repository.Repository) {
	dice := r.random(topic, topic.callers)
	for pause := within(dice, 0, clearEvery/4); sleep(ctx, pause) && r.awaitBeat(ctx, setBeat); pause = within(dice, 0, 2*clearEvery) {
		e := r.journal.begin(topic)
		e.record(history.Clear, 0, history.Pending)
		e.record(history.Clear, 0, resultOf(true, repo.Clear(ctx)))
	}
}

func within(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}
