//go:build integration

package compose

import (
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// TestExactlyOnce sends each event to three partitions, replaces the relay's
// container after a kill, and sends them all again with as many new ones.
func TestExactlyOnce(t *testing.T) {
	const service, target = "relay-exactly-once", "events-once"
	up(t, service)
	producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": broker, "go.delivery.reports": false})
	check(t, err)
	defer producer.Close()

	copiesOnce := func(events int) {
		t.Helper()
		sendWithDuplicates(t, producer, events)
		waitFor(t, "every event to come out", func() bool { return len(readTarget(t, target)) == events })
	}
	copiesOnce(events)

	// The mark shows that the folder belongs to the relay's user, and outlives the container.
	compose(t, "exec", "-T", service, "bash", "-ec", "[[ $EUID == 65532 ]] && : >/var/lib/seenlog/mark")
	compose(t, "kill", service)
	compose(t, "up", "--wait", "--force-recreate", "--no-deps", service)
	compose(t, "exec", "-T", service, "bash", "-ec", "[[ -e /var/lib/seenlog/mark ]]")
	copiesOnce(2 * events)

	compose(t, "stop", service)
	if code := compose(t, "ps", "--all", "--format", "{{.ExitCode}}", service); code != "0" {
		t.Errorf("a stopped relay exits with %s, want 0", code)
	}
	for id, count := range readTarget(t, target) {
		if count != 1 {
			t.Fatalf("%s came out %d times", id, count)
		}
	}
}
