//go:build integration

package relay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/pause"
)

const (
	beat = 100 * time.Millisecond
	// inTransactions is the percentage of the stream that is written in transactions. A third of those are aborted.
	inTransactions = 20
)

// A load writes a stream at a steady rate, through a plain producer and a transactional one.
type load struct {
	Stream
	brokers []string
	plain   *kgo.Client

	serials            atomic.Uint32 // handed out
	committed, aborted atomic.Int64  // records of which the brokers said so
}

// A block is the serial numbers from first up to end.
type block struct{ first, end uint32 }

func newLoad(stream Stream, brokers []string) (l *load, err error) {
	l = &load{Stream: stream, brokers: brokers}
	l.plain, err = l.connect()
	return l, err
}

func (l *load) connect(more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more, kgo.SeedBrokers(l.brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(500*time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.MaxBufferedRecords(500_000))...)
}

// run writes so many records a second, until stop ends. Neither producer makes up for a stall.
func (l *load) run(ctx, stop context.Context, rate int) {
	perBeat := rate * int(beat) / int(time.Second)
	var producers sync.WaitGroup
	producers.Go(func() {
		for ticks := time.Tick(beat); stop.Err() == nil; <-ticks {
			l.send(ctx, perBeat*(100-inTransactions)/100)
		}
	})
	producers.Go(func() {
		dice := rand.New(rand.NewPCG(l.Seed, 1))
		// A failed transaction is the brokers' faults at work. The next client's start settles it, and the source shows how.
		for l.transact(ctx, stop, dice, 3*perBeat*inTransactions/100) != nil && pause.For(ctx, beat) {
			continue
		}
	})
	producers.Wait()
}

// send queues records outside a transaction. The client tries for ever, so one that does not arrive makes the run wait in vain.
func (l *load) send(ctx context.Context, count int) block {
	b, now := l.take(count), time.Now()
	for serial := b.first; serial < b.end; serial++ {
		l.plain.Produce(ctx, l.Record(serial, false, now), func(_ *kgo.Record, err error) {
			if err == nil {
				l.committed.Add(1)
			}
		})
	}
	return b
}

func (l *load) take(count int) block {
	end := l.serials.Add(uint32(count))
	return block{end - uint32(count), end}
}

// transact writes a transaction of some size every third beat, and at least one.
func (l *load) transact(ctx, stop context.Context, dice *rand.Rand, size int) error {
	client, err := l.connect(kgo.TransactionalID(l.Topic+"-load"), kgo.TransactionTimeout(15*time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	for ticks := time.Tick(3 * beat); ; <-ticks {
		if err := l.writeTransaction(ctx, client, size, dice.IntN(3) == 0); err != nil || stop.Err() != nil {
			return err
		}
	}
}

func (l *load) writeTransaction(ctx context.Context, client *kgo.Client, size int, doomed bool) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for b, now := l.take(size), time.Now(); b.first < b.end; b.first++ {
		records = append(records, l.Record(b.first, doomed, now))
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return errors.Join(fmt.Errorf("write a transaction: %w", err), client.EndTransaction(ctx, kgo.TryAbort))
	}
	end, tally := kgo.TryCommit, &l.committed
	if doomed {
		end, tally = kgo.TryAbort, &l.aborted
	}
	if err := client.EndTransaction(ctx, end); err != nil {
		return err
	}
	tally.Add(int64(size))
	return nil
}
