package conformance

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

func topicChecks() []check {
	return []check{
		{"a missing topic is created and an existing one left alone", topicSetUp},
		{"foreign records count and garbage is skipped", foreignRecords},
		{"a newer format stops the replica", newerFormatStops},
		{"open returns on a topic that is emptied or ends in a marker", oddEnds},
		{"a recreated topic is read anew", recreatedTopic},
		{"a topic that is recreated during the replay is read anew", recreatedDuringReplay},
		{"a refused write leaves no mark", refusedWrite},
		{"a refusal by the broker leaves the cache", loweredLimit},
		{"a transactional writer fails no add", transactionalWriter},
		{"added partitions move no ID", addedPartitions},
		{"records fit a small size limit", smallSizeLimit},
		{"leases are refused without a compaction lag", leasesNeedLag},
	}
}

func (e *env) raw() *recordtest.Client {
	return recordtest.New(e, e.brokers)
}

func (e *env) admin() *kafka.AdminClient {
	client, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": strings.Join(e.brokers, ","), "log_level": 0})
	expect.NoError(e, err)
	e.Cleanup(client.Close)
	return client
}

func (e *env) mustAll(results []kafka.TopicResult, err error) {
	e.Helper()
	expect.NoError(e, err)
	if results[0].Error.Code() != kafka.ErrNoError {
		e.Fatal(results[0].Error)
	}
}

func (e *env) inspect() *broadcast.Topic {
	topic, err := broadcast.Connect(e.Context(), broadcast.Config{Brokers: e.brokers, Topic: e.topic, Driver: e.driver, ReadOnly: true})
	expect.NoError(e, err)
	e.Cleanup(func() { expect.NoError(e, topic.Close()) })
	return topic
}

func camel(key, value string) *kafka.Message {
	return &kafka.Message{Key: []byte(key), Value: []byte(value)}
}

func topicSetUp(e *env) {
	e.open(repository.Config{TTL: 30 * 24 * time.Hour, TopicConfig: map[string]string{"segment.ms": "86400000"}})
	e.open(repository.Config{Partitions: 5, TopicConfig: map[string]string{"cleanup.policy": "delete"}})
	topic := e.inspect()
	want := broadcast.Settings{
		"cleanup.policy": "compact,delete", "retention.ms": "2592000000", "min.compaction.lag.ms": "3600000",
		"message.timestamp.type": "LogAppendTime", "segment.ms": "86400000",
	}
	got := maps.Clone(topic.Settings())
	maps.DeleteFunc(got, func(name, _ string) bool { return want[name] == "" })
	if !maps.Equal(got, want) || topic.Partitions() != 1 {
		e.Errorf("got %d partitions and %v, want 1 and %v", topic.Partitions(), got, want)
	}
}

func foreignRecords(e *env) {
	live := e.open(repository.Config{TopicConfig: map[string]string{"cleanup.policy": "delete"}})
	badHeader := camel("forged", "add")
	badHeader.Headers = []kafka.Header{{Key: "seenlog", Value: []byte("\x07 not a header")}}
	e.raw().Write(e.topic,
		camel("cleared", "add"), &kafka.Message{Value: []byte("clear")},
		camel("kept", "add"), camel("removed", "add"), camel("removed", "remove"), camel("buried", "add"), &kafka.Message{Key: []byte("buried")},
		camel("kept", "frobnicate"), &kafka.Message{Value: []byte("add")}, &kafka.Message{}, badHeader)
	expect.NoError(e, live.Sync(e.Context()))

	for _, r := range []*repository.Repository{live, e.open(repository.Config{})} {
		e.want(true, r.Contains, "kept")
		e.want(false, r.Contains, "cleared", "removed", "buried", "forged")
		if stats := r.Stats(); stats.CacheCounter != 7 || stats.Skipped != 4 {
			e.Errorf("stats are %+v", stats)
		}
	}
}

func newerFormatStops(e *env) {
	r := e.open(repository.Config{})
	e.want(true, r.Add, "a")
	header, future := []byte("\x02 whatever version 2 holds"), camel("b", "add")
	future.Headers = []kafka.Header{{Key: "seenlog", Value: binary.BigEndian.AppendUint32(header, crc32.ChecksumIEEE(header))}}
	e.raw().Write(e.topic, future)

	expect.Eventually(e, "the replica to stop", func() bool { return r.Stats().State == repository.StateFailed })
	errs := everyCall(e.Context(), r, "a")
	_, errs["Open"] = e.tryOpen(repository.Config{})
	for name, err := range errs {
		if !errors.Is(err, repository.ErrNewerFormat) || !strings.Contains(err.Error(), "upgrade") {
			e.Errorf("%s = %v", name, err)
		}
	}
}

func oddEnds(e *env) {
	ctx := e.Context()
	e.want(true, e.open(repository.Config{}).Add, "deleted")
	_, err := e.admin().DeleteRecords(ctx, []kafka.TopicPartition{{Topic: &e.topic, Offset: 2}})
	expect.NoError(e, err)
	e.want(false, e.open(repository.Config{ReadOnly: true}).Contains, "deleted")

	producer := e.transactionalProducer()
	e.writeInTransaction(producer, camel("committed", "add"))(true)
	e.writeInTransaction(producer, camel("aborted", "add"))(false)
	topic := e.inspect()
	expect.Eventually(e, "both markers", func() bool { ends, err := topic.Ends(ctx); return err == nil && ends[0] == 6 })

	for _, readOnly := range []bool{true, false} {
		r := e.open(repository.Config{ReadOnly: readOnly})
		e.want(true, r.Contains, "committed")
		e.want(false, r.Contains, "aborted")
	}
}

func recreatedTopic(e *env) {
	r := e.open(repository.Config{})
	e.want(true, r.Add, "old")
	ids := numbered("new-", 50) // more records than before, so that the old position is in range again
	e.recreate(ids)
	e.eventually(false, r, "old")
	expect.NoError(e, r.Sync(e.Context())) // it may have rebuilt before the peer wrote
	e.want(true, r.Contains, ids...)
	e.want(true, r.Add, "old")
}

// recreate replaces the topic with one of two partitions that holds the IDs.
func (e *env) recreate(ids []string) {
	e.raw().Delete(e.topic)
	e.mustAll(e.admin().CreateTopics(e.Context(), []kafka.TopicSpecification{{Topic: e.topic, NumPartitions: 2, ReplicationFactor: -1}}))
	e.addAll(e.open(repository.Config{}), ids)
}

func recreatedDuringReplay(e *env) {
	old := e.open(repository.Config{})
	e.addAll(old, numbered("old-", 500))
	expect.NoError(e, old.Close())

	// The first report comes when the target is set and nothing is read yet.
	recreate := sync.OnceFunc(func() { e.recreate([]string{"new"}) })
	r := e.open(repository.Config{OnProgress: func(repository.Progress) { recreate() }})
	e.want(true, r.Contains, "new")
	e.want(false, r.Contains, "old-0", "old-499")
}

func refusedWrite(e *env) {
	r := e.open(repository.Config{TopicConfig: map[string]string{"max.message.bytes": "1000"}})
	tooLong := strings.Repeat("x", 2000)
	for range 2 {
		first, err := r.Add(e.Context(), tooLong)
		if first || err == nil || errors.Is(err, repository.ErrUnknownOutcome) || !strings.Contains(err.Error(), "max.message.bytes") {
			e.Fatalf("got %v, %v; want a refusal that names the limit", first, err)
		}
		e.want(false, r.Contains, tooLong)
	}
	e.want(true, r.Add, "a", tooLong[:880])

	// Around the limit, no length may be left to the broker to refuse.
	for length := 860; length < 920; length++ {
		_, doErr := r.Do(e.Context(), strings.Repeat("y", length), func(context.Context) error { return nil })
		_, addErr := r.Add(e.Context(), strings.Repeat("z", length))
		for _, err := range []error{doErr, addErr} {
			if err != nil && (errors.Is(err, broadcast.ErrBroken) || !errors.Is(err, broadcast.ErrRefused)) {
				e.Fatalf("an ID of %d bytes: %v", length, err)
			}
		}
	}
}

// A replica that does not know of a lowered limit has the broker refuse its write.
func loweredLimit(e *env) {
	r := e.open(repository.Config{})
	e.want(true, r.Add, "before")
	_, err := e.admin().IncrementalAlterConfigs(e.Context(), []kafka.ConfigResource{{
		Type: kafka.ResourceTopic, Name: e.topic,
		Config: []kafka.ConfigEntry{{Name: "max.message.bytes", Value: "1000", IncrementalOperation: kafka.AlterConfigOpTypeSet}},
	}})
	expect.NoError(e, err)
	tooLong := strings.Repeat("x", 2000)
	expect.Eventually(e, "the broker to apply the limit", func() bool {
		_, err = r.Remove(e.Context(), tooLong)
		return err != nil
	})
	if !errors.Is(err, repository.ErrUnknownOutcome) || !strings.Contains(err.Error(), "max.message.bytes") {
		e.Fatalf("got %v; want an unknown outcome that names the limit", err)
	}
	applied := r.Stats().CacheCounter
	e.want(false, r.Add, "before")
	e.want(true, r.Add, "after")
	if stats := r.Stats(); stats.ProducersReplaced != 1 || stats.CacheCounter != applied+1 {
		e.Errorf("want a new producer and no replay after %d records; the stats are %+v", applied, stats)
	}
}

func addedPartitions(e *env) {
	before := e.open(repository.Config{Partitions: 2})
	e.mustAll(e.admin().CreatePartitions(e.Context(), []kafka.PartitionsSpecification{{Topic: e.topic, IncreaseTo: 5}}))
	expect.Eventually(e, "the new partitions", func() bool { return e.inspect().Partitions() == 5 })

	after, ids := e.open(repository.Config{}), numbered("id-", 50)
	e.addAll(after, ids)
	ends, err := e.inspect().Ends(e.Context())
	expect.NoError(e, err)
	if slices.Max(ends[2:]) > 1 {
		e.Errorf("the partitions end at %v: the new ones hold more than a marker", ends)
	}

	rehashed := camel("from Camel", "add")
	rehashed.TopicPartition.Partition = 4
	e.raw().Write(e.topic, rehashed)
	e.eventually(true, before, append(ids, "from Camel")...)
	expect.NoError(e, before.Clear(e.Context()))
	e.want(false, before.Contains, "from Camel")
}

func smallSizeLimit(e *env) {
	r := e.open(repository.Config{TopicConfig: map[string]string{"max.message.bytes": "10000"}})
	ids := numbered(strings.Repeat("x", 500), 200)
	e.addAll(r, ids)
	e.want(true, r.Contains, ids...)
}

func leasesNeedLag(e *env) {
	r := e.open(repository.Config{TopicConfig: map[string]string{"min.compaction.lag.ms": "59999"}})
	ran, err := r.Do(e.Context(), "a", succeed)
	if ran || !errors.Is(err, repository.ErrLeasesUnsafe) || !strings.Contains(err.Error(), "--entity-name "+e.topic) {
		e.Errorf("got %v, %v; want a refusal with the command that fixes the topic", ran, err)
	}
	e.want(true, r.Add, "a")
}
