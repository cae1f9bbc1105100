package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/seenlog/seenlog/kafkatest"
)

// stateTopic is the flags that name a topic on a broker of the test's own.
type stateTopic []string

func newStateTopic(t *testing.T) stateTopic {
	t.Helper()
	return stateTopic{"-b", kafkatest.New(t).Brokers()[0], "-t", "seen"}
}

func (s stateTopic) args(command string, args ...string) []string {
	return slices.Concat([]string{command}, s, args)
}

func (s stateTopic) run(t *testing.T, command string, args ...string) result {
	t.Helper()
	return seenlog(t, s.args(command, args...)...)
}

func (s stateTopic) filter(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	return seenlogWith(t.Context(), stdin, s.args("filter", args...)...)
}

func numberedLines(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "line %06d\n", i)
	}
	return text.String()
}

func TestAddContainsRemoveClear(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	topic.run(t, "add", "a", "b,c").expect(t, exitOK, "added\ta\nadded\tb,c\n")
	topic.run(t, "add", "--", "a", "-d", "-d", "\xfe", "\xff").
		expect(t, exitNo, "duplicate\ta\nadded\t-d\nduplicate\t-d\nadded\t\"\\xfe\"\nadded\t\"\\xff\"\n")
	topic.run(t, "contains", "-q", "a", "b,c").expect(t, exitOK, "")
	topic.run(t, "remove", "a", "z").expect(t, exitNo, "removed\ta\nabsent\tz\n")
	topic.run(t, "clear").expectFailure(t, exitUsage, "--yes")
	topic.run(t, "contains", "a", "b,c").expect(t, exitNo, "absent\ta\nseen\tb,c\n")
	topic.run(t, "clear", "--yes").expect(t, exitOK, "cleared\tseen\n")
	topic.run(t, "contains", "b,c").expect(t, exitNo, "absent\tb,c\n")
	topic.run(t, "add", "a", "").expectFailure(t, exitUsage, "ID number 2 is empty")
}

// The library's default capacity, 1,000, would have forgotten the first lines.
func TestCommandsSeeWhatFilterSees(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	long := strings.Repeat("x", 5000)
	input := long + "\n" + numberedLines(3000)
	topic.filter(t, input, "--packed", "--partitions=3").expect(t, exitOK, input)

	topic.run(t, "contains", "-q", long, "line 000000").expect(t, exitOK, "")
	topic.run(t, "add", "line 000001").expect(t, exitNo, "duplicate\tline 000001\n")
	topic.run(t, "remove", "line 000002").expect(t, exitOK, "removed\tline 000002\n")
	var stats map[string]any
	if err := json.Unmarshal([]byte(topic.run(t, "stats", "--json").stdout), &stats); err != nil ||
		stats["cache_size"] != 3000.0 || stats["cache_capacity"] != 1e6 || stats["state"] != "live" {
		t.Errorf("got %v, %v", stats, err)
	}
	if r := topic.run(t, "stats", "--capacity=10"); !strings.Contains(r.stdout, "cache size       10\n") {
		t.Errorf("got %+v", r)
	}
	topic.filter(t, input).expect(t, exitOK, "line 000002\n")
}

func TestOnlyAddingCreatesTheTopic(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	topic.run(t, "filter", "no-such-file").expectFailure(t, exitBadInput, "no-such-file: no such file")
	for _, command := range [][]string{{"stats"}, {"contains", "a"}, {"remove", "a"}, {"clear", "--yes"}, {"stats"}} {
		topic.run(t, command[0], command[1:]...).expectFailure(t, exitFailed, "does not exist")
	}
}

func TestNoBrokerIsAFailureAndNotAnAnswer(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	address := broker.Brokers()[0]
	broker.Close()
	r := seenlog(t, "contains", "-b", address, "-t", "seen", "--timeout=500ms", "a")
	r.expect(t, exitFailed, "")
	r.expectFailure(t, exitFailed, address)
}
