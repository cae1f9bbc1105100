package relay

import (
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/faketest"
)

func TestAReaderRecordsEveryLossInAFetch(t *testing.T) {
	truncated := map[record.Place]int64{}
	r := &reader{session: &session{copier: &copier{truncated: truncated}}, fetched: make(chan kgo.Fetches, 1)}
	r.fetched <- kgo.Fetches{{Topics: []kgo.FetchTopic{{Topic: "in", Partitions: []kgo.FetchPartition{
		{Partition: 0, Err: &kgo.ErrDataLoss{ResetTo: 5}},
		{Partition: 1, Err: &kgo.ErrDataLoss{ResetTo: 7}, Records: []*kgo.Record{{Offset: 7}}},
	}}}}}
	parts, err := r.take(t.Context(), 10)
	if want := (map[record.Place]int64{{Topic: "in"}: 5, {Topic: "in", Partition: 1}: 7}); err == nil || len(parts) > 0 || !maps.Equal(truncated, want) {
		t.Errorf("took %v, %v, and recorded %v", parts, err, truncated)
	}
}

func TestAShortLogPartsWhereTheEpochThatWasReadEnds(t *testing.T) {
	t.Parallel()
	cluster := faketest.New(t)
	expect.NoError(t, cluster.CreateTopic("in", 1, nil))
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("in"), kgo.MetadataMinAge(10*time.Millisecond))
	expect.NoError(t, err)
	defer client.Close()
	for range 2 { // epochs 0 and 1 each get two records, and epoch 2 none
		expect.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord("a"), kgo.StringRecord("b")).FirstErr())
		cluster.ShufflePartitionLeaders()
	}
	r := &Relay{admin: kadm.NewClient(client)}
	for epoch, want := range map[int32]int64{0: 2, 2: rules.None, rules.None: rules.None} {
		was := record.Stream{Place: record.Place{Topic: "in"}}
		was.Position = record.Position{Next: 9, Epoch: epoch}
		if got, err := r.truncation(t.Context(), was, kafka.Span{End: 4, Epoch: 2}); got != want || err != nil {
			t.Errorf("after epoch %d: got %d, %v, want %d", epoch, got, err, want)
		}
	}
}
