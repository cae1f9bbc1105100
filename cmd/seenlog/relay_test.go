package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/kafkatest"
)

// relayAll relays the messages, and stops the relay once it has committed them all.
func relayAll(t *testing.T, messages []*kafka.Message, flags ...string) (stateTopic, result) {
	t.Helper()
	broker := kafkatest.New(t)
	if err := broker.CreateTopic("in", 1); err != nil {
		t.Fatal(err)
	}
	topic, records := stateTopic{"-b", broker.Brokers()[0], "-t", "seen"}, recordtest.New(t, broker.Brokers())
	records.Write("in", messages...)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan result, 1)
	go func() {
		ended <- seenlogWith(ctx, "", topic.args("relay", append(flags, "--from=in", "--to=out", "--group=g")...)...)
	}()
	expect.Eventually(t, "the commit", func() bool { return len(ended) > 0 || int(records.Committed("g", "in", 0)) == len(messages) })
	stop()
	return topic, <-ended
}

func TestRelayCopiesUntilItIsStopped(t *testing.T) {
	t.Parallel()
	topic, got := relayAll(t, recordtest.Events(0, "a", "b", "a"), "--at-least-once")
	got.expect(t, exitOK, "")
	topic.run(t, "contains", "-q", "a").expect(t, exitOK, "")
	topic.run(t, "doctor").expectPart(t, exitOK, "the replicas have a state directory")
	if !strings.Contains(got.stderr, "copied 2 records, dropped 1 duplicate\n") || strings.Contains(got.stderr, "serving") {
		t.Errorf("the relay said: %s", got.stderr)
	}
}

func TestRelayWithACapacityRemembersOnlySoMany(t *testing.T) {
	t.Parallel()
	topic, got := relayAll(t, recordtest.Events(0, "a"), "--at-least-once", "--capacity=5000")
	got.expect(t, exitOK, "")
	topic.run(t, "doctor").expectPart(t, exitOK, "the replicas have a capacity of 5000")
}

func TestRelayCopiesExactlyOnce(t *testing.T) {
	t.Parallel()
	once := []string{"--state-dir", t.TempDir()}
	_, got := relayAll(t, recordtest.Events(0, "a", "b", "a"), once...)
	got.expectFailure(t, exitOK, "copied 2 records, dropped 1 duplicate\n")
	_, got = relayAll(t, recordtest.Events(0, "a"), once...)
	got.expectFailure(t, exitFailed, "not the state directory of this topic")
	_, got = relayAll(t, recordtest.Events(0, "a"), "--exactly-once", "--state-dir", t.TempDir(), "--id-header=id", "--require-id")
	got.expectFailure(t, exitBadInput, `no header "id"`)
}

func TestRelayIsExactlyOnceUnlessItsTopicIsAStateTopic(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	broker := kafkatest.New(t)
	for _, name := range []string{"in", "plain"} {
		if err := broker.CreateTopic(name, 1); err != nil {
			t.Fatal(err)
		}
	}
	records := recordtest.New(t, broker.Brokers())
	records.Write("in", recordtest.Events(0, "a", "b")...)
	for _, name := range []string{"compacted", "plain"} {
		stateTopic{"-b", broker.Brokers()[0], "-t", name}.run(t, "add", "-q", "a").expect(t, exitOK, "")
	}
	for i, c := range []struct {
		topic, flag string
		thin        bool
	}{{"new", "--capacity=5", false}, {"new", "--packed", false}, {"compacted", "--scope=s", true}, {"plain", "--capacity=5", true}} {
		records.Write("in", recordtest.Events(0, fmt.Sprint(i))...)
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan result, 1)
		go func() {
			ended <- seenlogWith(ctx, "", "relay", "-b", broker.Brokers()[0], "-t", c.topic, "--from=in", "--to=out", "--group="+c.topic, c.flag)
		}()
		expect.Eventually(t, "the commit", func() bool { return len(ended) > 0 || int(records.Committed(c.topic, "in", 0)) == 3+i })
		stop()
		if got := <-ended; got.code != exitOK || strings.Contains(got.stderr, "copying at least once") != c.thin || strings.Contains(got.stderr, "has no effect") == c.thin {
			t.Errorf("with the topic %s: %+v", c.topic, got)
		}
	}
	t.Setenv("SEENLOG_SCOPE", "inherited")
	seenlog(t, "relay", "-b", broker.Brokers()[0], "-t", "newer", "--from=in", "--to=out", "--group=newer").expectFailure(t, exitUsage, "or else give --at-least-once")
}

func TestRelayJoinsThePartsInTheOrderOfTheirFlags(t *testing.T) {
	t.Parallel()
	event := func(source string) *kafka.Message {
		return &kafka.Message{Key: []byte("k"), Value: []byte(`{"n":[7]}`), Headers: []kafka.Header{{Key: "source", Value: []byte(source)}, {Key: "id", Value: []byte("1")}}}
	}
	topic, got := relayAll(t, []*kafka.Message{event("eu"), event("eu "), event("eu"), {Value: []byte("{}")}},
		"--id-header=source", "--id-field=n.0", "--id-key", "--id-header=id", "--id-exact", "--at-least-once", "--scope=s", "--driver=franz-go")
	got.expectFailure(t, exitOK, "copied 3 records, dropped 1 duplicate; 1 record had no ID\n")
	topic.run(t, "contains", "-q", "--scope=s", "--parts", "eu ", "json:7", "k", "1").expect(t, exitOK, "")
}

func TestRelayThatRequiresAnIDStopsOrSetsAside(t *testing.T) {
	t.Parallel()
	_, got := relayAll(t, recordtest.Events(0, "a"), "--at-least-once", "--id-header=id", "--require-id")
	got.expectFailure(t, exitBadInput, `no header "id"; found "event_id"`)
	_, got = relayAll(t, recordtest.Events(0, "a"), "--at-least-once", "--id-header=id", "--require-id", "--dead-letter=parked")
	got.expectFailure(t, exitOK, "copied 0 records, dropped 0 duplicates; 1 record had no ID, and 1 went to parked\n")
}

func TestRelayRefusesBadFlagsBeforeItConnects(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	once := "--from a --to b --group g --exactly-once --state-dir " + t.TempDir() + " "
	for flags, message := range map[string]string{
		"--from a --to a --group g":                                   "three different topics",
		"--from a --to seen --group g":                                "three different topics",
		"--from a --to b --group=":                                    "must not be empty",
		"--from a --to b --group g --id-header=":                      "must not be empty",
		"--from a --to b --group g --id-field=a..b":                   "--id-field",
		"--from a --to b --group g --id-preset=kafka":                 "one of cloudevents, debezium, debezium-outbox",
		"--from a --to b --group g --id-preset=debezium --id-key":     "a whole rule",
		"--from a --to b --group g --first-per-key":                   "--id-key alone",
		"--from a --to b --group g --id-optional --require-id":        "contradict",
		"--from a --to b --group g --dead-letter d":                   "give both",
		"--from a --to b --group g --require-id --dead-letter a":      "a topic of its own",
		"--from a --to b --group g --at-least-once --observe":         "--observe is for the exactly-once relay",
		"--from a --from c --to b --group g --at-least-once":          "given more than once",
		once + "--since yesterday":                                    "neither a duration",
		once + "--standbys=-1":                                        "at least 0",
		once + "--observe --duplicates x":                             "Observe drops nothing",
		once + "--scope s":                                            "has no scopes",
		once + "--ttl 1ms":                                            "at least 1s",
		once + "--commit-interval 16s":                                "half of transaction.timeout.ms",
		once + "--duplicates seen-journal":                            "has two uses",
		once + "-X session.timeout.ms=soon":                           "session.timeout.ms",
		"--from a --to b":                                             "--group",
		"--from a --to b --group g --listen 9464":                     "--listen",
		"--from a --to b --group g --listen " + taken.Addr().String(): "in use",
	} {
		args := append([]string{"relay", "-b", taken.Addr().String(), "-t", "seen"}, strings.Fields(flags)...)
		seenlog(t, args...).expectFailure(t, exitUsage, message)
	}
}
