package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	events    = 15_000
	batchSize = 100
	// leaseTerm is the doomed replica's, short so that nobody waits long for its IDs.
	leaseTerm = 2 * time.Second
	timeLimit = 2 * time.Minute
)

// ErrNotOnce means that an ID was handled twice or never.
var ErrNotOnce = errors.New("not every ID was handled exactly once")

// Run plays the demo and tells its story on out. Each replica is started with
// command, which must take --lease-term, and all must share one empty topic.
func Run(ctx context.Context, command []string, out, stderr io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	a := &replica{name: "A", command: command, stderr: stderr}
	b := &replica{name: "B", command: command, stderr: stderr}
	c := &replica{name: "C", command: append(slices.Clip(command), "--lease-term", leaseTerm.String()), stderr: stderr}
	defer func() { a.kill(); b.kill(); c.kill() }()

	stream := newStream()
	if err := play(ctx, stream, a, b, c, out); err != nil {
		if ctx.Err() != nil {
			return ctx.Err() // which killed the replicas
		}
		return err
	}

	fmt.Fprintln(out)
	for _, r := range []*replica{a, b, c} {
		fmt.Fprintf(out, "  handled by %s     %6d\n", r.name, len(r.handled))
	}
	return tallyUp(stream, slices.Concat(a.handled, b.handled, c.handled)).print(out)
}

func play(ctx context.Context, stream []string, a, b, c *replica, out io.Writer) error {
	say := func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) }
	third := len(stream) / 3

	err := together(func(r *replica) error { _, err := r.start(ctx); return err }, a, b, c)
	if err != nil {
		return err
	}
	say("1. Replicas A, B and C are processes that race over the same %d events.", len(stream))
	if err := race(stream[:third], a, b, c); err != nil {
		return err
	}

	if err := b.stop(); err != nil {
		return err
	}
	remembered, err := b.start(ctx)
	if err != nil {
		return err
	}
	say("2. B is restarted, and replays %d IDs from the topic. All three get the stream again from its start.", remembered)
	if err := race(stream[:2*third], a, b, c); err != nil {
		return err
	}

	hung, err := c.ask(request{IDs: stream[2*third:][:batchSize], Hang: true})
	if err != nil {
		return err
	}
	if hung.Holding == 0 {
		return errors.New("replica C won no IDs to be killed with")
	}
	ending := c.kill()
	killed := time.Now()
	say("3. C dies in its handler (%s), holding %d IDs under a lease of %s.", ending, hung.Holding, leaseTerm)
	if err := race(stream[2*third:], a, b); err != nil {
		return err
	}
	say("4. A and B take them over, and finish the stream %.1fs later.", time.Since(killed).Seconds())
	return together((*replica).stop, a, b)
}

// race gives every replica all of the events, batch by batch and as fast as it takes them.
func race(ids []string, replicas ...*replica) error {
	return together(func(r *replica) error {
		batches := slices.Collect(slices.Chunk(ids, batchSize))
		// Shuffled a few at a time, so that the replicas collide, and yet each wins some.
		for few := range slices.Chunk(batches, 4) {
			for _, i := range rand.Perm(len(few)) {
				if _, err := r.ask(request{IDs: few[i]}); err != nil {
					return err
				}
			}
		}
		return nil
	}, replicas...)
}

func together(do func(*replica) error, replicas ...*replica) error {
	var group errgroup.Group
	for _, r := range replicas {
		group.Go(func() error { return do(r) })
	}
	return group.Wait()
}

// newStream returns event IDs of which about a fifth repeat an earlier one.
func newStream() []string {
	stream := make([]string, events)
	for i := range stream {
		if i > 0 && rand.IntN(5) == 0 {
			stream[i] = stream[rand.IntN(i)]
		} else {
			stream[i] = fmt.Sprintf("payment-%d", i)
		}
	}
	return stream
}

// tally counts the stream's IDs by how often they were handled.
type tally struct{ distinct, once, twice, never int }

func tallyUp(stream, handled []string) tally {
	times := map[string]int{}
	for _, id := range stream {
		times[id] = 0
	}
	counts := tally{distinct: len(times)}
	for _, id := range handled {
		times[id]++
	}
	for _, n := range times {
		switch n {
		case 0:
			counts.never++
		case 1:
			counts.once++
		default:
			counts.twice++
		}
	}
	return counts
}

func (t tally) print(out io.Writer) error {
	_, err := fmt.Fprintf(out, "  distinct IDs     %6d\n  handled once     %6d\n  handled twice    %6d\n  never handled    %6d\n",
		t.distinct, t.once, t.twice, t.never)
	if t.once != t.distinct || t.twice > 0 || t.never > 0 {
		return ErrNotOnce
	}
	return err
}
