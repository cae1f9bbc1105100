package doctor

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// troubles lists the findings that are not OK, and checks that each has a fix.
func troubles(t *testing.T, report Report) string {
	t.Helper()
	var found []string
	for _, f := range report.Findings {
		if f.Level != OK {
			found = append(found, string(f.Level)+" "+f.Check)
		}
		if (f.Level == OK) != (f.Fix == "") {
			t.Errorf("%+v: a fix belongs with every trouble, and with nothing else", f)
		}
	}
	if report.Healthy == slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.Level == Fault }) {
		t.Errorf("healthy is %v in %+v", report.Healthy, report)
	}
	return strings.Join(found, ", ")
}

// Each case changes one thing about a sound topic.
func TestRules(t *testing.T) {
	type facts struct {
		window    Window
		rights    []kafka.ACLOperation
		settings  broadcast.Settings
		partition kafka.TopicPartitionInfo
		rate      float64
	}
	set := func(pairs ...string) func(*facts) {
		return func(f *facts) {
			for pair := range slices.Chunk(pairs, 2) {
				f.settings[pair[0]] = pair[1]
			}
		}
	}
	sound := broadcast.Settings{
		"cleanup.policy": "compact,delete", "min.compaction.lag.ms": "60000", "retention.ms": "3600000", "retention.bytes": "-1",
		"message.timestamp.type": "LogAppendTime", "min.insync.replicas": "2", "unclean.leader.election.enable": "false",
	}
	for i, c := range []struct {
		change func(*facts)
		want   string
	}{
		{set(), ""},
		{set("cleanup.policy", "delete", "min.compaction.lag.ms", "0"), ""},
		{set("cleanup.policy", "compact", "retention.ms", "1"), "warning cleanup-policy"},
		{set("min.compaction.lag.ms", "59999"), "fault compaction-lag"},
		{set("retention.ms", "3599999"), "fault retention"},
		{func(f *facts) { f.window.TTL, f.settings["retention.ms"] = 0, "59999" }, "fault retention"},
		{set("retention.ms", "-1"), "warning retention"},
		{set("retention.bytes", "1000000"), "warning retention"},
		{set("message.timestamp.type", "CreateTime"), "warning timestamps"},
		{set("unclean.leader.election.enable", "true"), "warning unclean-election"},
		{set("min.insync.replicas", "1"), "warning min-isr"},
		{set("min.insync.replicas", "3"), "warning min-isr"},
		{set("min.insync.replicas", "4"), "fault min-isr"},
		{set("min.insync.replicas", ""), "unknown min-isr"},
		{func(f *facts) { f.settings = nil }, "unknown settings"},
		{func(f *facts) { f.partition.Isr = f.partition.Isr[:2] }, "warning replication"},
		{func(f *facts) { f.partition.Isr = f.partition.Isr[:1] }, "warning replication, fault min-isr"},
		{func(f *facts) { f.partition.Replicas = f.partition.Replicas[:2] }, "warning replication, warning min-isr"},
		{func(f *facts) { f.partition.Leader = nil }, "fault replication"},
		{func(f *facts) { f.rights = f.rights[:1] }, "fault rights"},
		{func(f *facts) { f.rights = f.rights[1:] }, "fault rights"},
		{func(f *facts) { f.rights = nil }, "unknown rights"},
		{func(f *facts) { f.rate = 0 }, "unknown window"},
		{func(f *facts) { f.rate = 2 }, "warning window"},
		{func(f *facts) { f.rate = 61 }, "fault window"},
		{func(f *facts) { f.rate, f.window.TTL = 61, 0 }, "fault window"},
		{func(f *facts) { f.rate, f.window.TTL = 60, 0 }, ""},
		{func(f *facts) { f.rate, f.window.TTL = 61, time.Second }, ""},
	} {
		nodes := make([]kafka.Node, 3)
		f := facts{
			Window{Capacity: 3600, TTL: time.Hour}, []kafka.ACLOperation{kafka.ACLOperationRead, kafka.ACLOperationWrite},
			maps.Clone(sound), kafka.TopicPartitionInfo{Leader: &nodes[0], Replicas: nodes, Isr: nodes}, 1,
		}
		c.change(&f)
		e := exam{window: f.window, report: Report{Healthy: true}}
		e.checkRights(f.rights)
		e.checkSettings(f.settings)
		e.checkReplication([]kafka.TopicPartitionInfo{f.partition}, f.settings)
		e.checkWindow(f.rate, f.settings)
		if got := troubles(t, e.report); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestSampleStopsAtItsBoundAndKeepsTheRate(t *testing.T) {
	start := time.Unix(1e9, 0)
	s := sample{lanes: []lane{{since: start}}, until: start.Add(samplePeriod)}
	var records []broadcast.Record
	packed := make([]string, sampleIDs/100)
	for second := range 600 {
		records = append(records, broadcast.Record{Action: broadcast.Add, IDs: packed, Time: start.Add(time.Duration(second+1) * time.Second)})
	}
	if err := s.take(records); !errors.Is(err, errSampleFull) || s.rate() != float64(len(packed)) {
		t.Errorf("got %v a second, %v; want %d", s.rate(), err, len(packed))
	}
}

// Both partitions get 60 adds in the last minute, but one of them is older than the period.
func TestRateOfOldAndYoungPartitions(t *testing.T) {
	cluster := faketest.New(t)
	if err := cluster.CreateTopic("seen", 2, nil); err != nil {
		t.Fatal(err)
	}
	now, client := time.Now(), recordtest.New(t, cluster.ListenAddrs())
	message := func(partition int32, value string, age time.Duration) *kafka.Message {
		return &kafka.Message{TopicPartition: kafka.TopicPartition{Partition: partition}, Key: []byte("id"), Value: []byte(value), Timestamp: now.Add(-age)}
	}
	client.Write("seen", message(0, "add", time.Hour))
	var records []*kafka.Message
	for age := time.Minute; age > 0; age -= time.Second {
		records = append(records, message(0, "add", age), message(1, "add", age), message(1, "remove", age))
	}
	client.Write("seen", append(records, message(0, "junk", 0))...)

	cfg := broadcast.Config{Brokers: cluster.ListenAddrs(), Topic: "seen", ReadOnly: true}
	topic, err := broadcast.Connect(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer topic.Close()
	s, err := takeSample(t.Context(), topic, now)
	if err != nil || s.rate() < 1.099 || s.rate() > 1.101 {
		t.Fatalf("got %+v, %v; want 1.1 a second", s, err)
	}
	report, err := Examine(t.Context(), cfg, Window{Capacity: 1000})
	if err != nil || !strings.Contains(troubles(t, report), "warning records") || report.WindowSeconds != 1000/report.IDsPerSecond {
		t.Errorf("got %+v, %v", report, err)
	}
}
