//go:build integration

package integration

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/record"
)

// What doctor says of transactions on a single broker.
const singleTransactionLog = "warning transaction-log"

// idleChangelog makes a changelog whose one transaction is older than doctor's sample.
func idleChangelog(t *testing.T, group string, changes map[string]string) string {
	t.Helper()
	config := map[string]string{"retention.ms": "604800000"}
	maps.Copy(config, changes)
	topic := newTopic(t, 2, config)
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers(t)...), kgo.TransactionalID(topic))
	mustSucceed(t, err)
	defer client.Close()
	mustSucceed(t, client.BeginTransaction())
	mustSucceed(t, client.ProduceSync(t.Context(), &kgo.Record{
		Topic: topic, Key: []byte("k"), Value: make([]byte, record.FingerprintSize), Timestamp: time.Now().Add(-time.Hour),
		Headers: []kgo.RecordHeader{{Key: record.HeaderName, Value: record.Label{Group: group, Source: "orders"}.Header()}},
	}).FirstErr())
	mustSucceed(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	return topic
}

func TestDoctorChecksAChangelogAndItsFixesWork(t *testing.T) {
	t.Parallel()
	group := topicName(t)
	topic := idleChangelog(t, group, map[string]string{"retention.ms": "7200000"})
	flags, always := []string{"--exactly-once", "--group", group}, append([]string{singleTransactionLog}, singleBrokerTroubles...)

	eventually(t, "doctor to see a changelog", func() bool { return strings.Contains(diagnose(t, topic)["fault records"].Fix, "--exactly-once") })
	wantTroubles(t, diagnose(t, topic, "--driver=franz-go"), "fault records")

	troubles := diagnose(t, topic, flags...)
	wantTroubles(t, troubles, append(always, "fault retention", "warning timestamps")...)
	applyFix(t, admin(t), topic, troubles["fault retention"])
	applyFix(t, admin(t), topic, troubles["warning timestamps"])
	eventually(t, "the fixes to show", func() bool { return len(diagnose(t, topic, flags...)) == len(always) })

	wantTroubles(t, diagnose(t, topic, "--exactly-once", "--group", topicName(t)), append(always, "fault records")...)
	wantTroubles(t, diagnose(t, soundTopic(t, brokers(t), nil), flags...), append(always, "fault cleanup-policy", "fault records")...)
}

func TestDoctorChecksTransactionsBeforeThereIsAChangelog(t *testing.T) {
	t.Parallel()
	topic := topicName(t)
	wantTroubles(t, diagnose(t, topic, "--exactly-once"), singleTransactionLog)
	// Kafka allows 15 minutes.
	expectCLI(t, topic, "doctor --exactly-once -X transaction.timeout.ms=900001", 1, "transaction.max.timeout.ms is less")
	expectCLI(t, topic, "stats", 3, "does not exist")
}

// Kafka's own defaults, on one broker.
func TestDoctorOnTooFewBrokersForTransactions(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, testbed.Options{Properties: map[string]string{
		"transaction.state.log.replication.factor": "3", "transaction.state.log.min.isr": "2",
	}})
	troubles := diagnose(t, topicName(t), "--exactly-once", "--brokers", strings.Join(cluster.Brokers(), ","))
	if message := troubles["fault transactions"].Message; !strings.Contains(message, "factor is 3, but the brokers number 1") {
		t.Errorf("got %+v", troubles)
	}
}

func (b *securedBroker) testDoctorFindsTransactionalRights(t *testing.T) {
	changelog, group := b.newTopic(t), topicName(t)
	user := b.userWith(t, append(repositoryRights(changelog), topicRight(kafka.ACLOperationDescribeConfigs, changelog))...)
	flags := append(loginFlags(user), "--exactly-once", "--group", group)
	always := append([]string{"unknown transaction-log", "warning timestamps"}, singleBrokerTroubles...)

	troubles := diagnose(t, changelog, flags...)
	wantTroubles(t, troubles, append(always, "fault transactions", "fault group")...)
	prefix := "seenlog-" + group + "-"
	if fix := troubles["fault transactions"].Fix; !strings.HasSuffix(fix, "'"+prefix+"' --resource-pattern-type prefixed --operation Write") {
		t.Errorf("the fix is %q", fix)
	}

	const transactionalID = kafka.ResourceType(5) // librdkafka has it, but its Go binding has no name for it
	acl := kafka.ACLBinding{Principal: fmt.Sprint("User:", user.settings["sasl.username"]), Host: "*", PermissionType: kafka.ACLPermissionTypeAllow}
	ids, offsets := acl, acl
	ids.Type, ids.Name, ids.ResourcePatternType, ids.Operation = transactionalID, prefix, kafka.ResourcePatternTypePrefixed, kafka.ACLOperationWrite
	offsets.Type, offsets.Name, offsets.ResourcePatternType, offsets.Operation =
		kafka.ResourceGroup, group, kafka.ResourcePatternTypeLiteral, kafka.ACLOperationRead
	_, err := b.admin.CreateACLs(t.Context(), kafka.ACLBindings{ids, offsets})
	mustSucceed(t, err)
	eventually(t, "the rights to show", func() bool { return len(diagnose(t, changelog, flags...)) == len(always) })
}
