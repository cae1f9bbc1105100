package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/txnoutcome"
)

// transaction is what the next commit will hold. One without copies is only a note in the journal.
type transaction struct {
	producer   producer
	began      time.Time
	doubtful   bool                    // Kafka may have torn it
	moves      map[int]record.Progress // by stream
	last       map[int]*kgo.Record     // each stream's last copy
	records    int
	tally      Tally
	firstStamp time.Time             // of its first copy
	writes     sync.WaitGroup        // Flush does not wait for one that the client refuses outright
	fault      atomic.Pointer[error] // of the first write that failed
}

func (tx *transaction) fail(err error) { tx.fault.CompareAndSwap(nil, &err) }

func (tx *transaction) err() error {
	if fault := tx.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

func (w *writer) begin(ctx context.Context, tx *transaction) (err error) {
	if tx.producer, err = w.producer(ctx); err == nil {
		err = w.copies.BeginTransaction()
	}
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	w.open, tx.began = true, time.Now()
	return nil
}

// flush returns once every write of the transaction is acknowledged.
func (w *writer) flush(ctx context.Context, tx *transaction) error {
	w.unflushed = 0
	if w.copies.Flush(ctx) == nil && awaitWrites(ctx, &tx.writes) {
		return tx.err()
	}
	return cmp.Or(tx.err(), fmt.Errorf("write: %w", context.Cause(ctx)))
}

// commit has the journal accept a note of the copies, and then commits them. If its outcome is
// unknown, the next session asks the target.
func (w *writer) commit(ctx context.Context, tx *transaction) error {
	if err := w.flush(ctx, tx); err != nil {
		return err
	}
	if err := w.verifying.Wait(); err != nil {
		return err
	}
	if w.open {
		// franz-go gets over some faults with a new epoch, which aborts what was written before.
		if now, err := w.producer(ctx); err != nil || now != tx.producer {
			return fmt.Errorf("commit: %w", cmp.Or(err, errors.New("the producer's epoch changed within the transaction")))
		}
	}
	for index, last := range tx.last {
		if err := writeError(last, nil); err != nil {
			return err
		}
		pending := &record.Pending{ProducerID: tx.producer.id, Partition: last.Partition, LastCopy: last.Offset}
		tx.moves[index] = record.Progress{Position: tx.moves[index].Position, Pending: pending}
	}
	if err := w.journal.note(ctx, w.client, w.notes.Prepare(tx.moves)); err != nil {
		return err
	}
	if w.open {
		if err := w.copies.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return fmt.Errorf("commit: %w", cmp.Or(context.Cause(ctx), err))
		}
		w.open = false
		// The wall clock counts a suspension too.
		tx.doubtful = max(time.Since(tx.began), time.Since(tx.began.Round(0))) >= txnoutcome.DoubtAfter
	}
	return nil
}

// conclude counts a commit. One that took long enough to be torn is verified first, while the next transaction
// is written. That one waits for the answer before its own note, so nothing overtakes a part that was aborted.
func (w *writer) conclude(ctx context.Context, tx *transaction) error {
	count := func() {
		w.notes.Committed()
		w.positions.Store(new(w.notes.Positions()))
		w.counts.add(&tx.tally, tx.firstStamp)
	}
	if tx.doubtful {
		w.verifying.Go(func() error {
			err := w.verify(ctx, tx)
			if err != nil {
				w.fail(err)
				return err
			}
			count()
			return nil
		})
	} else {
		count()
	}
	if w.strays.Any() {
		return errors.New("a request of the last commit got no answer, and could still reach the next one")
	}
	return nil
}

// verify asks the target whether every partition shows the commit.
func (w *writer) verify(ctx context.Context, tx *transaction) error {
	var writes []txnoutcome.Write
	for _, last := range tx.last {
		writes = append(writes, txnoutcome.Write{ProducerID: tx.producer.id, Partition: last.Partition, Offset: last.Offset})
	}
	outcomes, err := w.outcomesOf(ctx, writes)
	for write, outcome := range outcomes {
		if outcome != txnoutcome.Committed {
			return fmt.Errorf("the brokers reported a commit, but partition %d of %q does not show it", write.Partition, w.cfg.To)
		}
	}
	return err
}
