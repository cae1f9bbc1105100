package librdkafka

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafka"
)

// CheckGroup implements kafka.Driver.
func (Driver) CheckGroup(cfg kafka.GroupConfig) (kafka.Membership, error) {
	return membership(cfg), groupOptions(cfg).Check()
}

func membership(cfg kafka.GroupConfig) kafka.Membership {
	duration := func(name string, otherwise time.Duration) time.Duration {
		return time.Duration(userNumber(cfg, name, int(otherwise.Milliseconds()))) * time.Millisecond
	}
	const strategy = "partition.assignment.strategy"
	instance := cfg.Kafka["group.instance.id"]
	return kafka.Membership{
		Session:   duration("session.timeout.ms", 0),
		Heartbeat: duration("heartbeat.interval.ms", kafka.DefaultHeartbeat),
		MaxPoll:   duration("max.poll.interval.ms", kafka.DefaultMaxPoll),
		Static:    instance != nil && instance != "",
		BrokerLed: spelling("group.protocol", cfg.Kafka["group.protocol"]) == "consumer",
		// It has one connection to the coordinator, which answers in order.
		CommitsBehindJoin: strings.Contains(spelling(strategy, cfg.Kafka[strategy]), "cooperative"),
	}
}

// userNumber returns one of the user's settings, or else its default.
func userNumber(cfg kafka.GroupConfig, name string, otherwise int) int {
	for given, value := range cfg.Kafka {
		if kafka.CanonicalProperty(given) != name {
			continue
		}
		if n, err := strconv.Atoi(fmt.Sprint(value)); err == nil {
			return n
		}
	}
	return otherwise
}

func groupOptions(cfg kafka.GroupConfig) Options {
	const (
		perMessage = 256     // librdkafka's own bytes, which it does not count
		framing    = 512     // what it wants an answer to have beyond a fetch
		most       = 1 << 30 // within the range of each property
	)
	queue := min(cfg.Memory, most)
	fetch := userNumber(cfg, "fetch.max.bytes", max(cfg.FetchBytes(), userNumber(cfg, "max.partition.fetch.bytes", 0)))
	o := options(cfg.Config, confluent.ConfigMap{
		"fetch.wait.max.ms":                  100, // a resumed partition waits behind the others' idle fetch
		"fetch.queue.backoff.ms":             10,
		"topic.metadata.refresh.interval.ms": 30_000,
		"queued.max.messages.kbytes":         max(queue>>10, 1),
		"queued.min.messages":                max(queue/perMessage, 1),
		"fetch.max.bytes":                    fetch,
		"receive.message.max.bytes":          max(100_000_000, fetch+framing, userNumber(cfg, "message.max.bytes", 0)+framing),
	}, confluent.ConfigMap{
		"group.id":                 cfg.Group,
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"auto.offset.reset":        "earliest",
		"allow.auto.create.topics": false,
		"isolation.level":          "read_committed", // an aborted record would be handled, and its committed copy dropped
	})
	// A large batch on a slow link needs its time.
	delete(o.Defaults, "socket.timeout.ms")
	delete(o.Defaults, "socket.connection.setup.timeout.ms")
	if !membership(cfg).BrokerLed { // or else librdkafka refuses both
		o.Defaults["heartbeat.interval.ms"] = int(kafka.DefaultHeartbeat.Milliseconds())
		o.Defaults["session.timeout.ms"] = int(cfg.SessionTimeout.Milliseconds())
	}
	o.Overrides = confluent.ConfigMap{
		"enable.partition.eof": true,
		// To a consumer it is only the least size of a fetch, and the user's is meant for producers.
		"message.max.bytes": 1000,
	}
	return o
}

// silencePatience ends just before the client's session would. It is 0 where the client keeps its
// place by itself, and where the session is too short to be worth it or to be told from slow answers.
func silencePatience(cfg kafka.GroupConfig) time.Duration {
	const margin, shortest = 2 * time.Second, 4 * time.Second
	m := membership(cfg)
	patience := cfg.SessionTimeout - m.Heartbeat - margin
	if m.Static || m.BrokerLed || patience < shortest {
		return 0
	}
	return patience
}
