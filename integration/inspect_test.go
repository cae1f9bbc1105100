//go:build integration

package integration

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

// The shared broker creates any topic that a client asks about.
func TestOperatorCommandsCreateNoTopic(t *testing.T) {
	barrier, topic := newBarrierTopic(t), topicName(t)
	for _, commandLine := range []string{"why a", "watch", "forget --since 1h", "forget --since 1h --yes", "forget --cut g", "cuts g"} {
		expectCLI(t, topic, commandLine, 3, "does not exist")
	}
	expectCLI(t, topic, "doctor", 1, "does not exist")
	newTopic(t, 1, nil) // the controller works in order, so an earlier creation would show by now
	all, err := barrier.admin.GetMetadata(nil, true, 30_000)
	barrier.must(err)
	for _, name := range []string{topic, cutreader.Topic} {
		if _, created := all.Topics[name]; created {
			t.Errorf("%s was created", name)
		}
	}
}

func TestWhyFollowsALeaseAndLookingWritesNothing(t *testing.T) {
	topic := topicName(t)
	repo, err := repository.Open(t.Context(), repository.Config{Brokers: brokers(t), Topic: topic, LeaseTerm: 30 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer repo.Close()
	if ran, err := repo.Do(t.Context(), "a", func(context.Context) error {
		expectCLI(t, topic, "why a", 1, "leased: ")
		return nil
	}); !ran || err != nil {
		t.Fatal(ran, err)
	}

	client := recordtest.New(t, brokers(t))
	before := len(client.Read(topic, 0))
	expectCLI(t, topic, "why a", 0, "\tclaim\tfor 30 s\n")
	expectCLI(t, topic, "watch --from-start --exit", 0, "\tadd\ta\n")
	expectCLI(t, topic, "forget --since 1h", 0, "would forget 1 ID ")
	expectCLI(t, topic, "doctor", 0, "IDs a second")
	if after := len(client.Read(topic, 0)); after != before {
		t.Errorf("the topic went from %d records to %d", before, after)
	}
}

func TestWatchFindsNewPartitionsAndEndsWithItsTopic(t *testing.T) {
	topic := newTopic(t, 1, nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watch := cliCommand(ctx, t, topic, "watch", "--log-level=disabled")
	stdout, err := watch.StdoutPipe()
	if watch.Stderr = watch.Stdout; err == nil {
		err = watch.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(stdout)
	wantLine := func(part string) {
		t.Helper()
		if line, err := lines.ReadString('\n'); err != nil || !strings.Contains(line, part) {
			t.Fatalf("got %q, %v; want %q", line, err, part)
		}
	}
	wantLine("watching")

	client := admin(t)
	if _, err := client.CreatePartitions(ctx, []kafka.PartitionsSpecification{{Topic: topic, IncreaseTo: 2}}); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the new partition", func() bool {
		metadata, err := client.GetMetadata(&topic, false, 5000)
		return err == nil && len(metadata.Topics[topic].Partitions) == 2
	})
	recordtest.New(t, brokers(t)).Write(topic, &kafka.Message{TopicPartition: kafka.TopicPartition{Partition: 1}, Key: []byte("a"), Value: []byte("add")})
	wantLine("\t1@0\tcamel\tadd\ta\n")

	if _, err := client.DeleteTopics(ctx, []string{topic}); err != nil {
		t.Fatal(err)
	}
	wantLine("it was deleted")
	_, _ = io.Copy(io.Discard, lines)
	if err := watch.Wait(); watch.ProcessState.ExitCode() != 3 {
		t.Errorf("got %v, want exit code 3", err)
	}
}
