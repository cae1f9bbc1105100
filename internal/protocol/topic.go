package protocol

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/seenlog/seenlog/internal/record"
)

const (
	// LeaseCover is how far back a replica must be able to read lease records: twice the longest term.
	LeaseCover = 2 * record.MaxTerm
	// NeverCompacted is the compaction lag of a topic that is not compacted.
	NeverCompacted time.Duration = math.MaxInt64
)

// Topic is what the state topic's settings mean to a replica. The zero value stands
// for settings that are not known.
type Topic struct {
	Known bool
	// CompactionLag is how long a record is safe from compaction.
	CompactionLag time.Duration
	// BrokerTime says that the broker stamps the records, and not their writers.
	BrokerTime bool
}

// TopicOf reads a topic's settings, which are nil if they are not known.
func TopicOf(settings map[string]string) Topic {
	if settings == nil {
		return Topic{}
	}
	topic := Topic{Known: true, CompactionLag: NeverCompacted, BrokerTime: settings["message.timestamp.type"] == "LogAppendTime"}
	if Compacted(settings) {
		ms, _ := strconv.ParseInt(settings["min.compaction.lag.ms"], 10, 64) // a broker without the setting has no lag
		topic.CompactionLag = time.Duration(min(ms, NeverCompacted.Milliseconds())) * time.Millisecond
	}
	return topic
}

// Compacted reports whether the broker compacts a topic with these settings.
func Compacted(settings map[string]string) bool {
	return strings.Contains(settings["cleanup.policy"], "compact")
}

// HidesLeases reports whether compaction is known to be able to hide a live lease.
func (t Topic) HidesLeases() bool {
	return t.Known && t.CompactionLag < LeaseCover
}

// SetTopic takes the topic's settings, whenever they were read anew.
func (c *Replica) SetTopic(topic Topic) {
	c.topic = topic
}

// HidesLeases is that of the replica's topic.
func (c *Replica) HidesLeases() bool {
	return c.topic.HidesLeases()
}
