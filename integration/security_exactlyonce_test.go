//go:build integration

package integration

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/integration/testbed"
)

// securedJob is the topics and the group of an exactly-once relay on the secured broker.
type securedJob struct {
	broker                           *securedBroker
	binary, dir, shardBy             string
	source, target, changelog, group string
}

func (b *securedBroker) newJob(t *testing.T, shardBy string) *securedJob {
	t.Helper()
	return &securedJob{
		broker: b, binary: seenlogBinary(t), dir: t.TempDir(), shardBy: shardBy,
		source: b.newTopic(t), target: b.newTopic(t), changelog: topicName(t), group: topicName(t),
	}
}

// rights are those that docs/security.md lists, but for the transactional IDs.
func (j *securedJob) rights() map[string]right {
	rights := map[string]right{
		"Read on the source":     topicRight(kafka.ACLOperationRead, j.source),
		"Write on the target":    topicRight(kafka.ACLOperationWrite, j.target),
		"Read on the changelog":  topicRight(kafka.ACLOperationRead, j.changelog),
		"Write on the changelog": topicRight(kafka.ACLOperationWrite, j.changelog),
		"Read on the group":      groupRight(j.group),
	}
	if j.shardBy == "id" {
		rights["Read on the routes"] = topicRight(kafka.ACLOperationRead, j.changelog+"-by-id")
		rights["Write on the routes"] = topicRight(kafka.ACLOperationWrite, j.changelog+"-by-id")
		rights["Read on the second group"] = groupRight(j.group + "-by-id")
	}
	return rights
}

func (j *securedJob) ownTopics() []string {
	if j.shardBy == "id" {
		return []string{j.changelog, j.changelog + "-by-id"}
	}
	return []string{j.changelog}
}

// copyOne runs a relay until a new record is committed to the target, and done accepts its log.
// The record is new each time, since a relay that was refused may have got halfway with the last.
func (j *securedJob) copyOne(done func(log string) bool, flags ...string) securedUse {
	return func(ctx context.Context, l login, logger zerolog.Logger) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(j.broker.node.Addr()), kgo.ConsumeTopics(j.target), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		if err != nil {
			return err
		}
		defer client.Close()
		id := rand.Text()
		event := &kgo.Record{Topic: j.source, Value: []byte(id), Headers: []kgo.RecordHeader{{Key: eventid.Header, Value: []byte(id)}}}
		if err := client.ProduceSync(ctx, event).FirstErr(); err != nil {
			return err
		}

		running, stop := context.WithCancel(ctx)
		defer stop()
		var log capturedLog
		go func() {
			defer stop()
			for copied := false; !copied && running.Err() == nil; {
				copied = slices.ContainsFunc(client.PollFetches(running).Records(), func(r *kgo.Record) bool { return string(r.Value) == id })
			}
			for running.Err() == nil && !done(log.String()) {
				time.Sleep(50 * time.Millisecond)
			}
		}()
		relay := l.command(running, j.binary, append([]string{
			"relay", "--exactly-once", "--state-dir", j.dir, "--shard-by", j.shardBy,
			"--topic", j.changelog, "--from", j.source, "--to", j.target, "--group", j.group,
		}, flags...)...)
		relay.Stderr = &log
		return cmp.Or(outcome(relay, relay.Run(), log.String(), logger), ctx.Err())
	}
}

func anyLog(string) bool { return true }

func (b *securedBroker) testExactlyOnceRights(t *testing.T, shardBy string) {
	// This comes first, as a cluster's first transaction is slower than a refusal may be.
	t.Run("with a prefix", func(t *testing.T) { b.newJob(t, shardBy).testPrefixAndOptionalRights(t) })

	j := b.newJob(t, shardBy)
	for _, topic := range j.ownTopics() {
		mustSucceed(t, testbed.CreateTopic(t.Context(), b.admin, topic, 1, nil))
	}
	rights, use := j.rights(), j.copyOne(anyLog, "-X", "group.instance.id=one")
	rights["Write on the transactional ID"] = transactionsRight("seenlog-" + j.group + "-one")
	if shardBy == "id" {
		rights["Write on the second transactional ID"] = transactionsRight("seenlog-" + j.group + "-by-id-one")
	}
	b.testMinimal(t, rights, use)

	// Describe gets the relay as far as the read or the write, whose refusal says nothing of rights.
	for _, name := range []string{"Read on the source", "Write on the target"} {
		t.Run("with Describe for "+name, func(t *testing.T) {
			missing, granted := rights[name], maps.Clone(rights)
			granted[name] = topicRight(kafka.ACLOperationDescribe, missing.name)
			onlyThat := fmt.Sprintf(`; grant %s on topic "%s", then`, missing.operation, missing.name)
			b.userWith(t, slices.Collect(maps.Values(granted))...).wantRefused(t, use, onlyThat)
		})
	}
}

// testPrefixAndOptionalRights leaves the transactional IDs to the folder, and its own topics to the relay.
func (j *securedJob) testPrefixAndOptionalRights(t *testing.T) {
	b, routes := j.broker, j.changelog+"-by-id"
	rights := append(slices.Collect(maps.Values(j.rights())), transactionsRight("seenlog-"+j.group+"-*"))
	for _, topic := range j.ownTopics() {
		b.userWith(t, rights...).wantRefused(t, j.copyOne(anyLog), topic+`": authorization failed; grant Create`)
		rights = append(rights, topicRight(kafka.ACLOperationCreate, topic))
	}
	warned := func(log string) bool {
		return strings.Contains(log, "keeps IDs for the TTL; grant DescribeConfigs") && (j.shardBy != "id" || strings.Contains(log, "grant Delete"))
	}
	b.userWith(t, rights...).wantAccepted(t, j.copyOne(warned, quickRefresh...))
	if j.shardBy != "id" {
		letters := b.newTopic(t)
		b.userWith(t, rights...).wantRefused(t, j.copyOne(anyLog, "--require-id", "--dead-letter", letters), letters+`": authorization failed; grant Write`)

		_, err := b.admin.CreatePartitions(t.Context(), []kafka.PartitionsSpecification{{Topic: j.source, IncreaseTo: 2}})
		mustSucceed(t, err)
		// The broker applies metadata in order, so it knows the partitions by the time that it knows the user.
		b.userWith(t, rights...).wantRefused(t, j.copyOne(anyLog), j.changelog+`" 2 partitions.*grant Alter`)
		b.userWith(t, append(rights, topicRight(kafka.ACLOperationAlter, j.changelog))...).wantAccepted(t, j.copyOne(anyLog))
		return
	}

	trimmed := func(string) bool {
		asked := map[kafka.TopicPartition]kafka.OffsetSpec{{Topic: &routes}: kafka.EarliestOffsetSpec}
		found, err := b.admin.ListOffsets(t.Context(), asked)
		return err == nil && slices.Collect(maps.Values(found.ResultInfos))[0].Offset > 0
	}
	b.userWith(t, append(rights, topicRight(kafka.ACLOperationDelete, routes))...).wantAccepted(t, j.copyOne(trimmed, quickRefresh...))
}
