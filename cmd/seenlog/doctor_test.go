package main

import (
	"testing"

	"github.com/seenlog/seenlog/kafkatest"
)

func TestDoctorExitsWithOneOnlyForAFault(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	want := func(code int, part string, args ...string) {
		t.Helper()
		topic.run(t, "doctor", args...).expectPart(t, code, part)
	}
	want(exitNo, "does not exist")
	topic.run(t, "add", "-q", "a").expect(t, exitOK, "")
	want(exitOK, "warning  replication")
	want(exitOK, "warning  replication", "--shard-by=id")
	want(exitNo, "--add-config 'retention.ms=720000000'", "--ttl=200h")
	want(exitOK, `{"topic":"seen","healthy":true,"ids_per_second":`, "--json")

	want(exitOK, "the TTL of 4m50s is less than the 5m0s after which a rebalance", "--ttl=290s")
	want(exitOK, "less than the 20m0s after", "--ttl=10m", "-X", "max.poll.interval.ms=1200000", "--driver=franz-go")
	want(exitNo, "less than the window of 24h0m0s", "--ttl=1h", "--window=24h")
	want(exitUsage, "milliseconds", "-X", "max.poll.interval.ms=5m")

	stopped := kafkatest.New(t)
	topic = stateTopic{"-b", stopped.Brokers()[0], "-t", "seen"}
	stopped.Close()
	want(exitNo, "fault    reachability", "--timeout=300ms")
}

func TestDoctorForAnExactlyOnceRelay(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	want := func(code int, part string, args ...string) {
		t.Helper()
		topic.run(t, "doctor", append(args, "--exactly-once")...).expectPart(t, code, part)
	}
	want(exitOK, "the topic does not exist yet")
	want(exitOK, "gave a producer ID to seenlog-orders-", "--group=orders")
	want(exitNo, "the TTL of 168h0m0s is less than the window", "--window=200h")
	want(exitUsage, "use a number", "-X", "transaction.timeout.ms=30s")
	want(exitOK, "with a timeout of 30s", "-X", "session.timeout.ms=6000", "-X", "compression.type=zstd", "-X", "group.instance.id=one")
	want(exitOK, "seen-journal does not exist yet", "--shard-by=id")
	topic.run(t, "doctor", "--group=orders").expectPart(t, exitUsage, "--exactly-once")
	topic.run(t, "add", "-q", "a").expect(t, exitOK, "")
	want(exitNo, "other records than a relay's")

	stopped := kafkatest.New(t)
	topic = stateTopic{"-b", stopped.Brokers()[0], "-t", "seen"}
	stopped.Close()
	want(exitNo, "fault    reachability", "--timeout=300ms")
}
