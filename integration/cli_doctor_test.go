//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/cli/doctor"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// diagnose runs the CLI's doctor, and returns the findings that are not OK, by level and check.
func diagnose(t *testing.T, topic string, args ...string) map[string]doctor.Finding {
	t.Helper()
	command := cliCommand(t.Context(), t, topic, append([]string{"doctor", "--json"}, args...)...)
	output, err := command.Output()
	var report doctor.Report
	if json.Unmarshal(output, &report) != nil || report.Healthy != (err == nil) || command.ProcessState.ExitCode() > 1 {
		t.Fatalf("doctor: %v: %s", err, output)
	}
	troubles := map[string]doctor.Finding{}
	for _, finding := range report.Findings {
		if finding.Level != doctor.OK {
			troubles[fmt.Sprint(finding.Level, " ", finding.Check)] = finding
		}
	}
	delete(troubles, "unknown replicas") // a sound topic has only Camel's records
	return troubles
}

func wantTroubles(t *testing.T, got map[string]doctor.Finding, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(maps.Keys(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("got %+v, want %q", got, want)
	}
}

// soundTopic makes a state topic with 100 IDs, as seenlog would but for the changes.
func soundTopic(t *testing.T, addrs []string, changes map[string]string) string {
	t.Helper()
	name, config := topicName(t), map[string]string{
		"cleanup.policy": "compact,delete", "min.compaction.lag.ms": "3600000", "message.timestamp.type": "LogAppendTime",
	}
	maps.Copy(config, changes)
	if err := testbed.CreateTopic(t.Context(), adminOf(t, addrs), name, 1, config); err != nil {
		t.Fatal(err)
	}
	var adds []*kafka.Message
	for _, id := range recordtest.IDs("id", 100) {
		adds = append(adds, &kafka.Message{Key: []byte(id), Value: []byte("add")})
	}
	recordtest.New(t, addrs).Write(name, adds...)
	return name
}

var addedSetting = regexp.MustCompile(`([a-z.]+)=(?:\[([^]]*)]|([^,']*))`)

// applyFix makes the changes that a finding's kafka-configs.sh command would.
func applyFix(t *testing.T, client *kafka.AdminClient, topic string, finding doctor.Finding) {
	t.Helper()
	resource := kafka.ConfigResource{Type: kafka.ResourceTopic, Name: topic}
	for _, setting := range addedSetting.FindAllStringSubmatch(finding.Fix, -1) {
		resource.Config = append(resource.Config, kafka.ConfigEntry{Name: setting[1], Value: setting[2] + setting[3]})
		if !strings.Contains(finding.Fix, "cleanup.policy=[") {
			break // what follows the command is advice
		}
	}
	results, err := client.IncrementalAlterConfigs(t.Context(), []kafka.ConfigResource{resource})
	if err != nil || results[0].Error.Code() != kafka.ErrNoError {
		t.Fatalf("apply %q: %v, %v", finding.Fix, err, results)
	}
}

// What doctor says of any topic on a single broker.
var singleBrokerTroubles = []string{"warning replication", "warning min-isr"}

func TestDoctorFindsEachWrongSettingAndItsFixWorks(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		"cleanup.policy=compact":              "warning cleanup-policy",
		"min.compaction.lag.ms=0":             "fault compaction-lag",
		"retention.ms=3600000":                "fault retention",
		"retention.ms=-1":                     "warning retention",
		"retention.bytes=1000000":             "warning retention",
		"message.timestamp.type=CreateTime":   "warning timestamps",
		"unclean.leader.election.enable=true": "warning unclean-election",
	} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(setting, "=")
			topic := soundTopic(t, brokers(t), map[string]string{name: value})
			troubles := diagnose(t, topic, "--ttl=2h")
			wantTroubles(t, troubles, append(singleBrokerTroubles, want)...)
			applyFix(t, admin(t), topic, troubles[want])
			expect.Eventually(t, "the fix to show", func() bool { return len(diagnose(t, topic, "--ttl=2h")) == len(singleBrokerTroubles) })
		})
	}
}

func TestDoctorJudgesTheWindowAndTheRecords(t *testing.T) {
	t.Parallel()
	topic := soundTopic(t, brokers(t), nil)
	wantTroubles(t, diagnose(t, topic, "--capacity=10"), append(singleBrokerTroubles, "fault window")...)
	wantTroubles(t, diagnose(t, topic, "--capacity=1000", "--ttl=24h"), append(singleBrokerTroubles, "warning window")...)
	wantTroubles(t, diagnose(t, topic, "--ttl=290s"), append(singleBrokerTroubles, "warning window")...)
	wantTroubles(t, diagnose(t, topic, "--ttl=1h", "--window=2h", "--driver=franz-go"), append(singleBrokerTroubles, "fault window")...)
	recordtest.New(t, brokers(t)).Write(topic, &kafka.Message{Key: []byte("order"), Value: []byte("{}")})
	wantTroubles(t, diagnose(t, topic), append(singleBrokerTroubles, "warning records")...)
	wantTroubles(t, diagnose(t, topic, "-X", "security.protocol=ssl"), "fault reachability")
}

func TestDoctorNamesTwoIdleRelaysThatShareAScope(t *testing.T) {
	t.Parallel()
	topic, source := soundTopic(t, brokers(t), nil), newTopic(t, 1, nil)
	groups := []string{topicName(t), topicName(t)}
	for _, group := range groups {
		relay := cliCommand(t.Context(), t, topic, "relay", "--scope=mail", "--from", source, "--to", source+"-out", "--group", group, "--shared-state")
		if err := relay.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = relay.Wait() }) // the test's context kills it
	}
	expect.Eventually(t, "doctor to name both groups", func() bool {
		message := diagnose(t, topic)["fault groups"].Message
		return strings.Contains(message, groups[0]) && strings.Contains(message, groups[1])
	})
	wantTroubles(t, diagnose(t, topic, "--shared-state"), singleBrokerTroubles...)

	third := cliCommand(t.Context(), t, topic, "relay", "--scope=mail", "--from", source, "--to", source+"-out", "--group", topicName(t))
	third.Stderr = nil
	if said, err := third.CombinedOutput(); err == nil || !strings.Contains(string(said), groups[0]) || !strings.Contains(string(said), "--shared-state") {
		t.Errorf("a relay without the flag ended with %v: %s", err, said)
	}
}

func TestDoctorOnThreeBrokers(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, testbed.Options{Nodes: 3})
	servers := "--brokers=" + strings.Join(cluster.Brokers(), ",")
	withMinISR := func(n string) string {
		return soundTopic(t, cluster.Brokers(), map[string]string{"min.insync.replicas": n})
	}
	one, two, three := withMinISR("1"), withMinISR("2"), withMinISR("3")
	wantTroubles(t, diagnose(t, two, servers))
	created := topicName(t)
	expect.NoError(t, cliCommand(t.Context(), t, created, "add", "a", servers).Run())
	expect.Eventually(t, "a created topic to be sound", func() bool { return len(diagnose(t, created, servers)) == 0 })
	wantTroubles(t, diagnose(t, one, servers), "warning min-isr")
	wantTroubles(t, diagnose(t, three, servers), "warning min-isr")
	wantTroubles(t, diagnose(t, topicName(t), servers, "--exactly-once", "--group=relay"))

	if err := cluster.Nodes()[2].Stop(); err != nil {
		t.Fatal(err)
	}
	for topic, want := range map[string][]string{two: {"warning replication"}, three: {"fault min-isr", "warning replication"}} {
		expect.Eventually(t, fmt.Sprint("doctor to find ", want), func() bool {
			return slices.Equal(slices.Sorted(maps.Keys(diagnose(t, topic, servers))), want)
		})
	}
}

func TestDoctorFindsMissingRights(t *testing.T) {
	t.Parallel()
	b := startSecuredBroker(t)
	topic := soundTopic(t, []string{b.node.Addr()}, nil)
	flags := func(operations ...kafka.ACLOperation) []string {
		var rights []right
		for _, operation := range operations {
			rights = append(rights, topicRight(operation, topic))
		}
		return loginFlags(b.userWith(t, rights...))
	}
	const read, write, describe = kafka.ACLOperationRead, kafka.ACLOperationWrite, kafka.ACLOperationDescribeConfigs

	wantTroubles(t, diagnose(t, topic, flags(read, write, describe)...), singleBrokerTroubles...)
	mistaken := b.userWith(t, topicRight(read, topic))
	mistaken.settings["sasl.password"] = "wrong"
	wantTroubles(t, diagnose(t, topic, loginFlags(mistaken)...), "fault reachability")
	for _, c := range []struct {
		granted      []kafka.ACLOperation
		trouble, fix string
		others       []string
	}{
		{nil, "fault rights", "--operation Read --operation Write --operation DescribeConfigs", nil},
		{[]kafka.ACLOperation{read, describe}, "fault rights", "--operation Write", singleBrokerTroubles},
		{[]kafka.ACLOperation{write, describe}, "fault rights", "--operation Read", append(singleBrokerTroubles, "unknown window")},
		{[]kafka.ACLOperation{read, write}, "unknown settings", "--operation DescribeConfigs", []string{"warning replication", "warning window"}},
	} {
		troubles := diagnose(t, topic, flags(c.granted...)...)
		wantTroubles(t, troubles, append(c.others, c.trouble)...)
		if fix := troubles[c.trouble].Fix; !strings.HasSuffix(fix, topic+" "+c.fix) {
			t.Errorf("with %v, the fix is %q", c.granted, fix)
		}
	}

	reader := flags(read)
	for _, args := range [][]string{{"why", "id0"}, {"watch", "--from-start", "--exit"}, {"forget", "--since=1h"}} {
		if output, err := cliCommand(t.Context(), t, topic, append(args, reader...)...).CombinedOutput(); err != nil {
			t.Errorf("%s with Read alone: %v: %s", args[0], err, output)
		}
	}
	t.Run("of an exactly-once relay", b.testDoctorFindsTransactionalRights)
}

func loginFlags(user login) []string {
	args := []string{"--brokers", user.addr}
	for name, value := range user.settings {
		args = append(args, "-X", fmt.Sprint(name, "=", value))
	}
	return args
}
