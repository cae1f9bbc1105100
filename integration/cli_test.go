//go:build integration

package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/testing/expect"
)

// cliCommand prepares the CLI, with the shared broker and the topic in its environment.
func cliCommand(ctx context.Context, t *testing.T, topic string, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.CommandContext(ctx, seenlogBinary(t), args...)
	command.Env = cliEnvironment(t, topic)
	return command
}

func cliEnvironment(t *testing.T, topic string) []string {
	t.Helper()
	return append(os.Environ(), "SEENLOG_BROKERS="+strings.Join(brokers(t), ","), "SEENLOG_TOPIC="+topic, "XDG_CACHE_HOME="+cacheHome(t))
}

var cacheHomes sync.Map

// cacheHome is where a test's commands make their default state directories, on Linux.
func cacheHome(t *testing.T) string {
	dir, made := cacheHomes.Load(t)
	if !made {
		dir, _ = cacheHomes.LoadOrStore(t, t.TempDir())
	}
	return dir.(string)
}

// expectCLI checks a command's exit code, and a part of what it printed on either stream.
func expectCLI(t *testing.T, topic, commandLine string, code int, want string) {
	t.Helper()
	command := cliCommand(t.Context(), t, topic, strings.Fields(commandLine)...)
	var stdout, stderr strings.Builder // apart, so that no line of the log lands amid the answer
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if output := stdout.String() + stderr.String(); command.ProcessState.ExitCode() != code || !strings.Contains(output, want) {
		t.Errorf("seenlog %s: got %v and %q, want exit code %d and %q", commandLine, err, output, code, want)
	}
}

// The shared broker, like Kafka by default, creates any topic that a client asks about.
func TestCLICreatesNoTopicUnlessItAdds(t *testing.T) {
	t.Parallel()
	topic := topicName(t)
	for _, commandLine := range []string{"contains a", "stats", "stats --json", "remove a", "clear --yes"} {
		expectCLI(t, topic, commandLine, 3, "does not exist")
	}
	newTopic(t, 1, nil) // the controller works in order, so an earlier creation would show by now
	all, err := admin(t).GetMetadata(nil, true, 30_000)
	if err != nil {
		t.Fatal(err)
	}
	if _, created := all.Topics[topic]; created {
		t.Error("the topic was created")
	}
}

func TestCLIOnATopicThatItCreates(t *testing.T) {
	t.Parallel()
	topic := topicName(t)
	expectCLI(t, topic, "add a b --partitions=3 --topic-config=retention.ms=86400000", 0, "added\ta\nadded\tb\n")
	client := admin(t)
	metadata, err := client.GetMetadata(&topic, false, 30_000)
	if err != nil || len(metadata.Topics[topic].Partitions) != 3 {
		t.Fatalf("got %+v, %v; want three partitions", metadata, err)
	}
	configs, err := client.DescribeConfigs(t.Context(), []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: topic}})
	if err != nil || configs[0].Config["retention.ms"].Value != "86400000" {
		t.Fatalf("got %v, %v; want the retention that was asked for", configs, err)
	}

	expectCLI(t, topic, "add b c", 1, "duplicate\tb\nadded\tc\n")
	expectCLI(t, topic, "remove a", 0, "removed\ta\n")
	expectCLI(t, topic, "contains a b", 1, "absent\ta\nseen\tb\n")
	expectCLI(t, topic, "contains b --ttl=1ms", 1, "absent\tb\n")
	expectCLI(t, topic, "stats --json", 0, `"cache_size":2,`)
	expectCLI(t, topic, "clear --yes", 0, "cleared")
	expectCLI(t, topic, "stats --json", 0, `"cache_size":0,`)
}

// Each command reads, through one driver, what the one before wrote through the other.
func TestCLIWithScopesPartsAndBothDrivers(t *testing.T) {
	t.Parallel()
	topic := topicName(t)
	for i, step := range []struct {
		commandLine string
		code        int
		want        string
	}{
		{"add --scope mail --parts eu json:1", 0, "added"},
		{"contains --parts eu json:1", 1, "absent"},
		{"add --scope mail --base64 AAAAAAAAAAE=", 0, "added"},
		{"why --scope mail --parts eu json:1", 0, "seen: "},
		{"forget --since 1h", 0, "would forget 0 IDs"},
		{"watch --from-start --exit --json", 0, `"id":"\u0000\u0000\u0000\u0000\u0000\u0000\u0000\u0001","scope":"mail"`},
		{"remove --scope mail --parts eu json:1", 0, "removed"},
		{"forget --scope mail --since 1970-01-01T00:00:00Z --yes", 0, "forgot 1 ID of scope mail"},
		{"stats --json", 0, `"cache_size":0,`},
		{"doctor", 0, "the broker reports Read and Write"},
	} {
		expectCLI(t, topic, step.commandLine+" --driver="+[]string{"librdkafka", "franz-go"}[i%2], step.code, step.want)
	}
}

// testStaticCLI checks what only a build without cgo does.
func testStaticCLI(t *testing.T, binary string) {
	t.Helper()
	for script, want := range map[string]string{
		`"$0" --version`:                       "franz-go v",
		`"$0" relay --from a --to b --group g`: "does not exist",
		`"$0" stats --driver librdkafka`:       "needs librdkafka",
		`"$0" stats -X linger.ms=1`:            `"linger.ms"`,
		`echo a | "$0" filter >&-`:             "standard output is closed",
		`echo a | "$0" filter >/dev/null`:      "1 new",
		`"$0" add a >/dev/null && "$0" doctor`: "the broker reports Read and Write",
	} {
		shell := exec.CommandContext(t.Context(), "sh", "-c", script, binary)
		shell.Env = cliEnvironment(t, topicName(t))
		if output, err := shell.CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("%s: got %v and %q, want %q", script, err, output, want)
		}
	}
}

// The topic has just more IDs than the default capacity, and no replica that announces a window.
func TestCLIRemembersMoreThanAMillionIDs(t *testing.T) {
	t.Parallel()
	topic := topicName(t)
	var rows strings.Builder
	for row := range 1_001_000 {
		fmt.Fprintln(&rows, row)
	}
	fill := cliCommand(t.Context(), t, topic, "filter", "--packed") // which only makes it quick
	fill.Stdin = strings.NewReader(rows.String())
	expect.NoError(t, fill.Run())

	again := cliCommand(t.Context(), t, topic, "filter")
	again.Stdin = strings.NewReader("0\nnew\n")
	if got, err := again.Output(); string(got) != "new\n" || err != nil {
		t.Errorf("a second pass gave %q, %v", got, err)
	}
	readOnly := cliCommand(t.Context(), t, topic, "contains", "0")
	readOnly.Env = append(readOnly.Env, "XDG_CACHE_HOME="+os.DevNull, "HOME="+os.DevNull, "TMPDIR="+os.DevNull)
	if got, _ := readOnly.CombinedOutput(); readOnly.ProcessState.ExitCode() != 3 || !strings.Contains(string(got), "--state-dir") {
		t.Errorf("with nowhere to write, contains gave %q, %v", got, readOnly.ProcessState)
	}
}
