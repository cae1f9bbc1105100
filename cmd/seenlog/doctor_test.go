package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/metrics"
	"github.com/seenlog/seenlog/repository"
)

func TestDoctorExitsWithOneOnlyForAFault(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	want := func(code int, part string, args ...string) {
		t.Helper()
		if r := topic.run(t, "doctor", args...); r.code != code || !strings.Contains(r.stdout, part) {
			t.Errorf("doctor %q: got %+v, want exit code %d and %q", args, r, code, part)
		}
	}
	want(exitNo, "does not exist")
	topic.run(t, "add", "-q", "a").expect(t, exitOK, "")
	want(exitOK, "warning  replication")
	want(exitNo, "--add-config 'retention.ms=720000000'", "--ttl=200h")
	want(exitOK, `{"topic":"seen","healthy":true,"ids_per_second":`, "--json")

	stopped := kafkatest.New(t)
	topic = stateTopic{"-b", stopped.Brokers()[0], "-t", "seen"}
	stopped.Close()
	want(exitNo, "fault    reachability", "--timeout=300ms")
}

func TestAlertsNameRealMetrics(t *testing.T) {
	descriptions := make(chan *prometheus.Desc, 100)
	metrics.NewRepositoryCollector(&repository.Repository{}, nil).Describe(descriptions)
	metrics.NewConsumerCollector(&consumer.Consumer{}, nil).Describe(descriptions)
	close(descriptions)
	metricName, exists := regexp.MustCompile(`seenlog_[a-z_]+`), map[string]bool{}
	for description := range descriptions {
		exists[metricName.FindString(description.String())] = true
	}

	manual, err := os.ReadFile("../../docs/operations.md")
	named := metricName.FindAllString(string(manual), -1)
	if err != nil || len(named) == 0 {
		t.Fatalf("docs/operations.md names no metric: %v", err)
	}
	for _, name := range named {
		if !exists[name] {
			t.Errorf("docs/operations.md names %s, which no collector has", name)
		}
	}
}
