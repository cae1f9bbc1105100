//go:build cgo

package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/repository"
)

// batch is one call of DoBatch. It has two phases: it delivers the records that it holds, in
// order, and then stays open until they are acked and their IDs are stored.
type batch struct {
	*partition
	entries []*entry // those that it has not requeued

	delivered       chan struct{} // closed after the first phase, with report filled in
	report          report
	workerUnblocked bool

	deliveries []delivery // allocated together
	reached    int        // the entries before this position need no more delivering

	mu      sync.Mutex
	held    []bool
	done    func(int) // nil while no lease is held
	unacked int       // deliveries without an ack
	closed  bool      // acks come too late
	acked   signal    // unacked has fallen to zero

	copies []deferredCopy // guarded by pendingAcks.mu
}

// report is what the worker learns from a batch.
type report struct {
	count int // records that the target was called for
	took  time.Duration
	err   error // of the repository
}

// errRunOver ends DoBatch after its first run of IDs, so that a wait for a rival's lease does not
// keep finished records from being committed.
var errRunOver = errors.New("the run is over")

// unstoredPause spaces the tries to store an ID when the broker refuses at once.
const unstoredPause = 200 * time.Millisecond

func newBatch(p *partition) *batch {
	return &batch{partition: p, delivered: make(chan struct{}), acked: newSignal()}
}

func (b *batch) run() {
	returned := false
	defer func() {
		if !returned {
			b.consumer.fail(errors.New("the target ended its goroutine without returning"))
			b.stop()
		}
		b.unblockWorker()
	}()
	b.held = make([]bool, len(b.entries))
	if b.entries[0].duplicate {
		b.deliverRun(b.working, len(b.entries))
		b.settle(make([]repository.Outcome, len(b.entries)))
	} else if err := b.lease(); !b.workerUnblocked {
		b.report.err = err
	}
	returned = true
}

// lease claims the entries and delivers the first run of them that no rival holds.
func (b *batch) lease() error {
	// A stop interrupts a claim, but not the target.
	ctx, cancel := context.WithCancel(b.working)
	defer cancel()
	spareTarget := context.AfterFunc(b.stopping, cancel)
	defer spareTarget()

	outcomes, err := b.consumer.settings.repository.DoBatch(ctx, b.ids(), func(ctx context.Context, held []int, done func(int)) error {
		if spareTarget() {
			for _, i := range held {
				b.held[i] = true
			}
			b.done = done
			b.deliverRun(ctx, held[len(held)-1]+1)
		}
		return errRunOver
	})
	if slices.Contains(outcomes, repository.Unstored) {
		b.log.Warn().Err(err).Msg("the IDs of finished work are not stored yet, so its offsets wait")
		pause.For(b.stopping, unstoredPause)
	}
	b.settle(outcomes)
	if errors.Is(err, errRunOver) && !isFatal(err) {
		return nil
	}
	return err
}

// store marks the IDs of entries that are all handled.
func (b *batch) store() error {
	outcomes, err := b.consumer.settings.repository.DoBatch(b.working, b.ids(), func(_ context.Context, held []int, done func(int)) error {
		for _, i := range held {
			done(i)
		}
		return nil
	})
	b.settle(outcomes)
	return err
}

func (b *batch) ids() []string {
	ids := make([]string, len(b.entries))
	for i, e := range b.entries {
		ids[i] = e.id
	}
	return ids
}

// deliverRun delivers the entries before end, and returns once all are acked.
func (b *batch) deliverRun(ctx context.Context, end int) {
	defer b.consumer.delivering.enter()()
	defer b.close()
	began := time.Now()
	for b.reached < end && b.deliver(ctx, b.reached) {
		b.reached++
		// While acks are owed, leaving would release nothing.
		if time.Since(began) > 2*batchTime && b.allAcked() {
			break
		}
	}
	b.report.took = time.Since(began)

	// Leftovers are best claimed again after their release, but that cannot wait for acks.
	if b.reached == len(b.entries) || !b.allAcked() {
		b.requeue(b.entries[b.reached:]...)
		b.pendingAcks.markDelivered(b, b.reached)
		b.unblockWorker()
		b.awaitAcks(b.working, nil)
		b.close()
		b.entries = b.entries[:b.reached]
	}
}

// unblockWorker lets the worker start the next batch.
func (b *batch) unblockWorker() {
	if !b.workerUnblocked {
		b.workerUnblocked = true
		close(b.delivered)
	}
}

// settle finishes the entries that need nothing more, and requeues the others.
func (b *batch) settle(outcomes []repository.Outcome) {
	observe := b.consumer.settings.observe
	if len(outcomes) < len(b.entries) { // a caller's Repository may return none beside an error
		outcomes = make([]repository.Outcome, len(b.entries))
	}
	finished := make([]*entry, 0, len(b.entries))
	var again []*entry
	inOrder := true
	for i, e := range b.entries {
		switch outcome := outcomes[i]; {
		case outcome == repository.Done, outcome == repository.Duplicate && (!observe || e.handled.Load()):
			finished = append(finished, e)
		case e.duplicate && e.handled.Load(), e.deadLettered:
			finished = append(finished, e)
		default:
			e.duplicate = e.duplicate || inOrder && outcome == repository.Duplicate
			inOrder = inOrder && e.duplicate
			again = append(again, e)
		}
	}
	copies := b.pendingAcks.unregister(b)
	b.finish(finished...)
	b.requeue(again...)
	for p, entries := range copies { // last, or a copy could overtake its original's retry
		p.requeue(entries...)
	}
}
