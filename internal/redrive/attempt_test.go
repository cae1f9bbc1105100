package redrive

import (
	"bytes"
	"context"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/txnoutcome"
)

func TestGoldenAttempt(t *testing.T) {
	golden, err := os.ReadFile("testdata/attempt-v2.json")
	expect.NoError(t, err)
	want := attempt{SentTo: "orders", Partition: 1, LastOffset: 40, ProducerID: 7, Letters: []receipt{{2, 17, 6932394356531453638}}}
	if got := want.record("").Value; !bytes.Equal(got, bytes.TrimSpace(golden)) {
		t.Errorf("wrote %s", got)
	}
	if _, got, err := parseStored(&kgo.Record{Value: golden}); !reflect.DeepEqual(got, &want) || err != nil {
		t.Errorf("read %+v, %v", got, err)
	}
}

// failBeforeReceipts has a run commit its letters, and fail to store their receipts.
func (b *bed) failBeforeReceipts() {
	b.t.Helper()
	b.cluster.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.DropControl()
		b.cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			return refusedProduce(request.(*kmsg.ProduceRequest)), nil, true
		})
		return nil, nil, false
	})
	if got, err := Run(b.t.Context(), b.Config); err == nil {
		b.t.Fatalf("got %+v, and no error", got)
	}
}

func refusedProduce(asked *kmsg.ProduceRequest) kmsg.Response {
	response := asked.ResponseKind().(*kmsg.ProduceResponse)
	response.Topics = []kmsg.ProduceResponseTopic{{
		Topic: asked.Topics[0].Topic, TopicID: asked.Topics[0].TopicID,
		Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.TopicAuthorizationFailed.Code}},
	}}
	return response
}

func TestAWriteOfReceiptsThatGetsNoAnswerEndsAtTheTimeout(t *testing.T) {
	b := newBed(t)
	b.cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		return nil, errors.New("cut"), true
	})
	b.Timeout = time.Second
	r := &run{Config: b.Config, client: b.client}
	ended := make(chan error, 1)
	go func() { ended <- r.store(t.Context(), []*kgo.Record{{Topic: "dead"}}) }()
	expect.Eventually(t, "the write to end", func() bool { return len(ended) > 0 })
	if err := <-ended; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestACommitWithoutReceiptsIsFoundInTheTarget(t *testing.T) {
	b, all := newBed(t), letters(0, 3)
	b.write(all...)
	b.failBeforeReceipts()
	b.DryRun = true
	b.expect(0, Summary{Earlier: 3})
	b.DryRun = false
	b.expect(0, Summary{Earlier: 3})
	b.expectEvents(all)

	b.deleteBefore("orders", 1, -1)
	b.expect(0, Summary{Earlier: 3}) // by the receipts that the last run has added
}

func TestALetterWhoseCommitCannotBeFoundIsHeldBack(t *testing.T) {
	b := newBed(t)
	b.write(letters(0, 2)...)
	b.failBeforeReceipts()
	b.deleteBefore("orders", 1, -1)
	b.write(letters(2, 3)...)
	b.expect(1, Summary{Held: 2})
	if !strings.Contains(b.held[0], `"orders" no longer has offset 1`) || !strings.Contains(b.held[0], "--repeat-without-receipt") {
		t.Errorf("got %q", b.held[0])
	}
	b.RepeatWithoutReceipt = true
	b.expect(2, Summary{Earlier: 1})
	b.RepeatWithoutReceipt = false
	b.expect(0, Summary{Earlier: 3})
}

func TestWithoutReadOnTheTargetOnlyTheLettersInDoubtAreHeldBack(t *testing.T) {
	b := newBed(t)
	orders := b.cluster.TopicInfo("orders").TopicID
	b.cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		asked := request.(*kmsg.FetchRequest)
		if len(asked.Topics) == 0 || asked.Topics[0].TopicID != orders {
			return nil, nil, false
		}
		response := asked.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{
			TopicID: orders, Partitions: []kmsg.FetchResponseTopicPartition{{Partition: 1, PreferredReadReplica: -1, ErrorCode: kerr.TopicAuthorizationFailed.Code}},
		}}
		return response, nil, true
	})
	b.write(letters(0, 2)...)
	b.failBeforeReceipts()
	b.write(letters(2, 3)...)
	b.cluster.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.DropControl()
		time.Sleep(txnoutcome.DoubtAfter)
		return nil, nil, false
	})
	b.expect(1, Summary{Held: 2})
	if !strings.Contains(b.held[0], "grant Read") {
		t.Errorf("got %q", b.held[0])
	}
}
