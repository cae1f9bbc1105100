package relay_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/testing/relaytest"
	"github.com/seenlog/seenlog/relay"
)

func TestCheckReportsEveryFaultAtOnce(t *testing.T) {
	t.Parallel()
	cfg := relay.Config{Brokers: []string{"localhost:9092"}, From: []string{"in"}, To: "out", Group: "g", Topic: "ids"}
	cfg.Options = []kgo.Opt{kgo.ClientID("mine"), kgo.DialTimeout(time.Second)}
	if err := cfg.Check(); err != nil {
		t.Fatal(err)
	}
	cfg = relay.Config{
		From: []string{"in", "ids-journal"}, To: "in", Topic: "ids", DeadLetter: "parked", Observe: true, Duplicates: "dropped",
		TTL: time.Millisecond, Shards: -1, ReplicationFactor: -1, CommitInterval: time.Minute, HeartbeatInterval: time.Minute,
		RefreshInterval: time.Millisecond, Compression: "zip", MaxRequestBytes: 1, TopicConfig: map[string]string{"retention.bytes": "1"},
		Options: []kgo.Opt{
			kgo.DisableIdempotentWrite(), kgo.FetchIsolationLevel(kgo.ReadUncommitted()), kgo.RecordRetries(3),
			kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.SessionTimeout(time.Minute),
		},
	}
	_, err := relay.Open(t.Context(), cfg)
	if !errors.Is(err, relay.ErrInvalidConfig) {
		t.Fatalf("got %v", err)
	}
	for _, want := range []string{
		"no brokers", "are required", `"in" has two uses`, `"ids-journal" has two uses`, "set both", "Observe drops nothing", "TTL must", "Shards must",
		"ReplicationFactor must", "CommitInterval must", "HeartbeatInterval must", "RefreshInterval must", "Compression must", "MaxRequestBytes must",
		"retention.bytes=-1", "kgo.DisableIdempotentWrite", "kgo.FetchIsolationLevel", "kgo.RecordRetries", "use Config.Compression", "use Config.SessionTimeout",
	} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

// Event Hubs takes only gzip and about 1 MB a request, and MSK Serverless only a few settings of a topic.
func TestARelayCanKeepToAManagedServicesLimits(t *testing.T) {
	j, cluster := newJob(t, 4)
	cfg := j.Config()
	cfg.Compression, cfg.MaxRequestBytes, cfg.ID.Optional = "gzip", 64<<10, true
	for partition := range int32(4) {
		records := relaytest.Records(j.From, partition, strings.Repeat("?x ", 50))
		for _, r := range records {
			r.Value = make([]byte, 10_000)
		}
		j.Produce(records...)
	}
	cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch request := request.(type) {
		case *kmsg.CreateTopicsRequest:
			topic := request.Topics[0]
			if strings.HasPrefix(topic.Topic, j.Topic) && slices.ContainsFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
				return !slices.Contains([]string{"cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type"}, c.Name)
			}) {
				cluster.KeepControl()
				response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
				response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: kerr.InvalidConfig.Code}}
				return response, nil, true
			}
		case *kmsg.ProduceRequest:
			if size := len(request.AppendTo(nil)); size > cfg.MaxRequestBytes {
				t.Errorf("a request has %d bytes", size)
			}
		}
		return nil, nil, false
	})
	j.Start(cfg)
	j.AwaitCommits()
	for _, copies := range j.Read(j.To) {
		if len(copies) != 50 || copies[0].Attrs.CompressionType() != uint8(kgo.CodecGzip) {
			t.Fatalf("there are %d copies, or they are not in gzip", len(copies))
		}
	}
}

func TestTheTopicsThatARelayCreatesSurviveABrokerWhereTheClusterAllows(t *testing.T) {
	j, _ := newJob(t, 1, kfake.NumBrokers(3))
	cfg := j.Config()
	cfg.RequireID, cfg.DeadLetter, cfg.Duplicates = true, j.From+"-dead", j.From+"-duplicates"
	j.Start(cfg)
	topics, err := j.Admin.DescribeTopicConfigs(t.Context(), j.To, cfg.DeadLetter, cfg.Duplicates, j.Topic, j.Topic+"-journal", j.Topic+"-verdicts")
	j.Must(err)
	for _, topic := range topics {
		if !slices.ContainsFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == "min.insync.replicas" && c.MaybeValue() == "2" }) {
			t.Errorf("%s has %+v", topic.Name, topic.Configs)
		}
	}
}

func TestARelayRunsOnce(t *testing.T) {
	j, _ := newJob(t, 1)
	replica := j.Start(j.Config())
	replica.Stop()
	if err := replica.Run(t.Context()); err == nil || replica.State() != relay.StateStopped || replica.Close() != nil {
		t.Errorf("a second run gave %v, and the state is %s", err, replica.State())
	}
}
