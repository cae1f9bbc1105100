package protocol

import (
	"math"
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

// SetTopic takes the topic's settings, whenever they were read anew.
func (c *Replica) SetTopic(topic Topic) {
	c.topic = topic
}

// HidesLeases reports whether compaction is known to be able to hide a live lease.
func (c *Replica) HidesLeases() bool {
	return c.topic.Known && c.topic.CompactionLag < LeaseCover
}
