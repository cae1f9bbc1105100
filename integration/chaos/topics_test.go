//go:build integration

package chaos

import (
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
)

// stateTopic is one of a run's state topics, with the way that replicas use it.
type stateTopic struct {
	number uint8
	name   string
	rules  history.Rules
	// lag is its compaction lag.
	lag time.Duration
	// callers is how many call Add and the like in each replica, and reach how many
	// beats they go back for an old ID.
	callers, reach uint32
	clears         bool
}

func leaseTopic() stateTopic {
	return stateTopic{number: 0, name: "leases", rules: history.Rules{Partitions: 2}, lag: time.Minute}
}

// strictTopic is compacted with no lag, so that a replica that falls behind meets gaps.
func strictTopic() stateTopic {
	return stateTopic{
		number: 1, name: "strict", rules: history.Rules{Strict: true, Partitions: 2, Compacted: true},
		callers: 96, reach: 100, clears: true,
	}
}

func setTopics() []stateTopic {
	return []stateTopic{
		strictTopic(),
		{number: 2, name: "default", rules: history.Rules{Partitions: 2}, lag: time.Hour, callers: 64, reach: 100, clears: true},
		{number: 3, name: "ttl", rules: history.Rules{Partitions: 1, TTL: 3 * time.Second}, lag: time.Hour, callers: 32, reach: 10},
		{number: 4, name: "eviction", rules: history.Rules{Partitions: 1, Capacity: 500}, lag: time.Hour, callers: 32, reach: 40},
	}
}

// stateTopics returns them all, by number.
func stateTopics() []stateTopic { return append([]stateTopic{leaseTopic()}, setTopics()...) }

// namespace keeps the topics of one test apart from another's.
type namespace string

func (n namespace) state(topic stateTopic) string { return string(n) + "-" + topic.name }
func (n namespace) events() string                { return string(n) + "-events" }
