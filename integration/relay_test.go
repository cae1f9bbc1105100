//go:build integration

package integration

import (
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

type relayProcess struct {
	*exec.Cmd
	log *recordtest.Log
}

func startRelay(t *testing.T, state, from, to string) relayProcess {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), seenlogBinary(t), "relay", "--at-least-once", "-b", strings.Join(brokers(t), ","),
		"--topic", state, "--from", from, "--to", to, "--group", state, "-X", "heartbeat.interval.ms=100")
	process := relayProcess{cmd, &recordtest.Log{}}
	cmd.Stderr = process.log
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it, unless it ended before
	return process
}

func (p relayProcess) stop(t *testing.T, signal syscall.Signal) {
	t.Helper()
	expect.Eventually(t, "the relay to begin", func() bool { return p.log.Count("copying ") > 0 })
	expect.NoError(t, p.Process.Signal(signal))
	if err := p.Wait(); err != nil {
		t.Fatalf("the relay ended with %v:\n%s", err, p.log)
	}
}

func TestRelaysCopyEachEventOnceWholeAndInOrder(t *testing.T) {
	t.Parallel()
	const partitions = 3
	state, from, to := topicName(t), newTopic(t, partitions, nil), topicName(t)
	records := recordtest.New(t, brokers(t))
	events, ends := fleetWorkload(t, partitions), [partitions]int64{}
	born := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	for i, event := range events {
		event.Key, event.Timestamp = fmt.Append(nil, i), born.Add(time.Duration(i)*time.Millisecond)
		event.Headers = append(event.Headers, kafka.Header{Key: "vtp", Value: []byte("schema")})
		ends[event.TopicPartition.Partition]++
	}

	first, second := startRelay(t, state, from, to), startRelay(t, state, from, to)
	records.Write(from, events[:1000]...)
	expect.Eventually(t, "the relays to begin", func() bool { return records.Committed(state, from, 0) > 0 })
	written := records.StartWriting(from, events[1000:]...)
	expect.Eventually(t, "the relays to be busy", func() bool { return records.Committed(state, from, 0) > 2000 })
	first.stop(t, syscall.SIGINT)
	written()
	for partition, end := range ends {
		expect.Eventually(t, "the last commit", func() bool { return records.Committed(state, from, partition) == end })
	}
	second.stop(t, syscall.SIGTERM)

	copied := map[string]bool{}
	for partition := range partitions {
		last := -1
		for _, got := range records.Read(to, partition) {
			i := int(got.Timestamp.Sub(born).Milliseconds())
			want := events[i]
			if i <= last || copied[string(got.Value)] || got.TopicPartition.Partition != want.TopicPartition.Partition ||
				!reflect.DeepEqual([]any{got.Key, got.Value, got.Headers}, []any{want.Key, want.Value, want.Headers}) {
				t.Fatalf("%v is event %d after event %d: repeated, out of order or changed", got, i, last)
			}
			last, copied[string(got.Value)] = i, true
		}
	}
	if len(copied) != fleetIDs {
		t.Errorf("copied %d IDs, want %d", len(copied), fleetIDs)
	}
}

func TestRelayStopsAtACopyThatIsRefusedAndSkipsNothing(t *testing.T) {
	t.Parallel()
	state, from := topicName(t), newTopic(t, 1, nil)
	records := recordtest.New(t, brokers(t))
	events := recordtest.Events(0, recordtest.IDs("e", 500)...)
	events[100].Key = make([]byte, 200_000)
	records.Write(from, events...)

	small := newTopic(t, 1, map[string]string{"max.message.bytes": "100000"})
	refused := startRelay(t, state, from, small)
	if err := refused.Wait(); refused.ProcessState.ExitCode() != 3 || !strings.Contains(refused.log.String(), "max.message.bytes") {
		t.Fatalf("the relay ended with %v:\n%s", err, refused.log)
	}

	roomy := newTopic(t, 1, nil)
	again := startRelay(t, state, from, roomy)
	expect.Eventually(t, "the last commit", func() bool { return records.Committed(state, from, 0) == 500 })
	again.stop(t, syscall.SIGTERM)
	copies := append(records.Read(small, 0), records.Read(roomy, 0)...)
	for i, got := range copies {
		if string(got.Value) != fmt.Sprint("e", i) || len(copies) != 500 {
			t.Fatalf("copy %d of %d is %s", i, len(copies), got.Value)
		}
	}
}
