package redrive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/txnoutcome"
)

// attempt is the letters that one transaction wrote to one partition, where they share a fate.
type attempt struct {
	SentTo     string    `json:"sent_to"`
	Partition  int32     `json:"sent_to_partition"`
	LastOffset int64     `json:"last_offset"`
	ProducerID int64     `json:"producer_id"`
	Letters    []receipt `json:"letters"`
}

// attemptsOf takes a batch, and its events as the brokers acknowledged them.
func attemptsOf(batch []parcel, events []kgo.Record) (attempts []attempt) {
	for i, event := range events {
		at := slices.IndexFunc(attempts, func(a attempt) bool { return a.SentTo == event.Topic && a.Partition == event.Partition })
		if at < 0 {
			at = len(attempts)
			attempts = append(attempts, attempt{SentTo: event.Topic, Partition: event.Partition, ProducerID: event.ProducerID})
		}
		attempts[at].LastOffset = event.Offset
		attempts[at].Letters = append(attempts[at].Letters, batch[i].receipt)
	}
	return attempts
}

// settle finds out how the attempts of earlier runs ended, and writes the receipts that they lack.
func (r *run) settle(ctx context.Context, attempts []attempt) error {
	for _, a := range attempts {
		a.Letters = slices.DeleteFunc(a.Letters, r.wasSent)
		if len(a.Letters) == 0 {
			continue
		}
		committed, doubt := r.decide(ctx, a)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for _, letter := range a.Letters {
			if committed {
				r.receipts[letter] = struct{}{}
			} else if doubt != nil {
				r.doubts[letter] = doubt
			}
		}
		if committed && !r.DryRun {
			if err := r.writeReceipts(ctx, a); err != nil {
				return explainWrite(err)
			}
		}
	}
	return nil
}

func (r *run) wasSent(letter receipt) bool {
	_, sent := r.receipts[letter]
	return sent
}

// decide asks an attempt's partition whether it was committed. An error says why that cannot be told.
func (r *run) decide(ctx context.Context, a attempt) (committed bool, err error) {
	gone := fmt.Errorf("topic %q no longer has offset %d of partition %d, which would tell", a.SentTo, a.LastOffset, a.Partition)
	topic, err := r.describe(ctx, a.SentTo)
	if err != nil || topic.Partitions <= a.Partition {
		return false, cmp.Or(err, gone)
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	write := txnoutcome.Write{ProducerID: a.ProducerID, Partition: a.Partition, Offset: a.LastOffset}
	outcomes, err := txnoutcome.Decide(ctx, r.Clients.Open, a.SentTo, []txnoutcome.Write{write})
	switch outcome := outcomes[write]; {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return false, fmt.Errorf("%w; grant Read on that topic", err)
	case err != nil:
		return false, err
	case outcome == txnoutcome.Deleted, outcome == txnoutcome.Absent:
		return false, gone
	default:
		return outcome == txnoutcome.Committed, nil
	}
}

func (r *run) writeAttempts(ctx context.Context, attempts []attempt) error {
	var records []*kgo.Record
	for _, a := range attempts {
		records = append(records, a.record(ReceiptTopic(r.From)))
	}
	return r.store(ctx, records)
}

func (r *run) writeReceipts(ctx context.Context, attempts ...attempt) error {
	var records []*kgo.Record
	for _, a := range attempts {
		for _, letter := range a.Letters {
			records = append(records, letter.record(ReceiptTopic(r.From), a.SentTo))
		}
	}
	return r.store(ctx, records)
}

// store writes to the receipt topic, outside any transaction. A record may be written twice.
func (r *run) store(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	var outcome kgo.FirstErrPromise
	for _, record := range records {
		r.client.Produce(ctx, record, outcome.Promise())
	}
	err := r.client.Flush(ctx) // ProduceSync would outlast ctx while a leader does not answer
	if err == nil {
		err = outcome.Err()
	}
	if err != nil {
		return fmt.Errorf("write to topic %q: %w", ReceiptTopic(r.From), err)
	}
	return nil
}
