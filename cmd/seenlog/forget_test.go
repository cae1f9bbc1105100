package main

import (
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/kafkatest"
)

// withCuts returns a state topic with the adds of a, b and c at offsets 0 to 2, a
// minute apart from 2020 on, and a cut before each for the group "nightly".
func withCuts(t *testing.T) stateTopic {
	t.Helper()
	broker := kafkatest.New(t)
	for _, name := range []string{"seen", cutreader.Topic} {
		if err := broker.CreateTopic(name, 1); err != nil {
			t.Fatal(err)
		}
	}
	var adds, cuts []*kafka.Message
	cut := func(group string, epoch int64, at time.Time, topic string) {
		key, value, err := cutreader.Encode(cutreader.Cut{Group: group, Epoch: epoch, TriggeredAt: at, CompletedAt: at,
			Topics: []cutreader.TopicOffsets{{Name: topic, Partitions: []cutreader.PartitionOffset{{Offset: epoch}}}}})
		if err != nil {
			t.Fatal(err)
		}
		cuts = append(cuts, &kafka.Message{Key: key, Value: value})
	}
	for i, id := range []string{"a", "b", "c"} {
		at := time.Date(2020, 1, 1, 0, i, 0, 0, time.UTC)
		adds = append(adds, &kafka.Message{Key: []byte(id), Value: []byte("add"), Timestamp: at})
		cut("nightly", int64(i), at, "seen")
		cut("odd:1", int64(i), at, "orders\x1b")
	}
	client := recordtest.New(t, broker.Brokers())
	client.Write("seen", adds...)
	client.Write(cutreader.Topic, cuts...)
	return stateTopic{"-b", broker.Brokers()[0], "-t", "seen"}
}

func TestForgetShowsAndThenDoes(t *testing.T) {
	t.Parallel()
	topic := withCuts(t)
	topic.run(t, "forget", "--cut=nightly", "--list").expect(t, exitOK, "c\nwould forget 1 ID added after cut nightly:2; add --yes to go ahead\n")
	topic.run(t, "forget", "--since=2020-01-01T01:01:00+01:00", "--list", "--json").expect(t, exitOK, `{"id":"b"}
{"id":"c"}
{"topic":"seen","dry_run":true,"since":"2020-01-01T00:01:00Z","ids":2,"upper_bound":false,"truncated":false,"ranges":[{"partition":0,"from":1,"to":3}]}
`)
	done := topic.run(t, "forget", "--cut=nightly:1", "--yes")
	if done != (result{stdout: "forgot 2 IDs added after cut nightly:1\n"}) {
		t.Errorf("got %+v", done)
	}
	topic.run(t, "contains", "a", "b", "c").expect(t, exitNo, "seen\ta\nabsent\tb\nabsent\tc\n")
}

func TestForgetRefusesABadPoint(t *testing.T) {
	t.Parallel()
	topic := withCuts(t)
	for flags, message := range map[string]string{
		"":                         "name a point",
		"--since=1h --cut=nightly": "can't be used together",
		"--since=2020-01-01":       "with its zone",
		"--since=-1h":              "in the future",
		"--cut=nightly:9":          "no complete cut nightly:9",
		"--cut=odd:1:":             "--since 2020-01-01T00:02:00.000Z",
	} {
		topic.run(t, "forget", strings.Fields(flags)...).expectFailure(t, exitUsage, message)
	}
}

func TestCuts(t *testing.T) {
	t.Parallel()
	cluster := withCuts(t)[:2]
	cluster.run(t, "cuts", "nightly", "--after=0").
		expect(t, exitOK, "1\t2020-01-01T00:01:00.000Z\tseen 0=1\n2\t2020-01-01T00:02:00.000Z\tseen 0=2\n")
	cluster.run(t, "cuts", "odd:1", "--after=1").expect(t, exitOK, "2\t2020-01-01T00:02:00.000Z\t\"orders\\x1b\" 0=2\n")
	cluster.run(t, "cuts", "nightly", "--after=1", "--json").expect(t, exitOK,
		`{"group":"nightly","epoch":2,"triggered_at":"2020-01-01T00:02:00Z","completed_at":"2020-01-01T00:02:00Z","offsets":{"seen":{"0":2}}}`+"\n")
	cluster.run(t, "cuts", "weekly").expect(t, exitNo, "")
}

// Records from a clock that is ahead are read as those of a busy topic would be.
func TestCommandsThatHoldNoIDsDoNotWarnOfTheirCapacity(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	if err := broker.CreateTopic("seen", 1); err != nil {
		t.Fatal(err)
	}
	var adds []*kafka.Message
	ahead := time.Now().Add(time.Minute)
	for _, id := range recordtest.IDs("id-", 100) {
		adds = append(adds, &kafka.Message{Key: []byte(id), Value: []byte("add"), Timestamp: ahead})
	}
	topic := stateTopic{"-b", broker.Brokers()[0], "-t", "seen"}
	for _, args := range [][]string{{"forget", "--since=1h"}, {"forget", "--since=1h", "--yes"}, {"clear", "--yes"}} {
		recordtest.New(t, broker.Brokers()).Write("seen", adds...)
		if got := topic.run(t, args[0], args[1:]...); got.code != exitOK || got.stderr != "" {
			t.Errorf("%v: got %+v", args, got)
		}
	}
}
