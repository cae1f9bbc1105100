package broadcast

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/protocol"
)

const (
	// LeaseCover is how far back a replica must be able to read lease records:
	// twice the longest term.
	LeaseCover = protocol.LeaseCover

	defaultRetention = 7 * 24 * time.Hour
)

// Spec says how to create a missing state topic. Zero values are defaults.
type Spec struct {
	// Partitions defaults to 1, since each replica reads everything anyway.
	Partitions int
	// ReplicationFactor defaults to 3, or to the broker's on a cluster that refuses that.
	ReplicationFactor int
	// MinRetention lengthens the default retention of seven days.
	MinRetention time.Duration
	// Config overrides and adds topic settings.
	Config map[string]string
}

func (s *Spec) check() error {
	var faults []error
	if s.Partitions < 0 || s.Partitions > math.MaxInt16 {
		faults = append(faults, fmt.Errorf("%d partitions is not from 0 to %d", s.Partitions, math.MaxInt16))
	}
	if s.ReplicationFactor < 0 || s.ReplicationFactor > math.MaxInt16 {
		faults = append(faults, fmt.Errorf("a replication factor of %d is not from 0 to %d", s.ReplicationFactor, math.MaxInt16))
	}
	return errors.Join(faults...)
}

// attempts returns the ways to create the topic, the safest first. A managed service may refuse any setting.
func (s *Spec) attempts() (specs []kafka.Spec) {
	for _, plain := range s.settled().Attempts() {
		lasting := plain
		lasting.Settings = map[string]string{"unclean.leader.election.enable": "false", "retention.bytes": "-1"}
		maps.Copy(lasting.Settings, plain.Settings)
		specs = append(specs, lasting, plain)
	}
	// An empty value leaves the setting to the broker.
	for _, spec := range specs {
		maps.DeleteFunc(spec.Settings, func(_, value string) bool { return value == "" })
	}
	return specs
}

func (s *Spec) settled() kafka.Spec {
	config := map[string]string{
		"cleanup.policy":         "compact,delete", // unique keys never compact away
		"retention.ms":           milliseconds(max(defaultRetention, s.MinRetention)),
		"min.compaction.lag.ms":  milliseconds(time.Hour),
		"message.timestamp.type": "LogAppendTime",
	}
	maps.Copy(config, s.Config)
	return kafka.Spec{Partitions: cmp.Or(s.Partitions, 1), ReplicationFactor: cmp.Or(s.ReplicationFactor, kafka.BrokersChoice), Settings: config}
}

func milliseconds(d time.Duration) string {
	return strconv.FormatInt(d.Milliseconds(), 10)
}

// Settings are a topic's settings by name, as the broker describes them. They
// are nil if it would not.
type Settings map[string]string

// Compacted reports whether the broker compacts the topic.
func (s Settings) Compacted() bool {
	return protocol.Compacted(s)
}

// Retention returns how long the topic keeps a record, if that is limited.
func (s Settings) Retention() (limit time.Duration, limited bool) {
	limit, known := s.duration("retention.ms")
	return limit, known && limit >= 0 && strings.Contains(s["cleanup.policy"], "delete")
}

// Keeps reports whether a record stays for at least so long, as far as retention.ms says.
func (s Settings) Keeps(age time.Duration) bool {
	retention, limited := s.Retention()
	return !limited || retention >= age.Truncate(time.Millisecond)
}

// ElectsUnclean reports whether a broker that is behind may become the leader.
func (s Settings) ElectsUnclean() bool {
	return s["unclean.leader.election.enable"] == "true"
}

// SafeForLeases reports whether lease records stay readable for LeaseCover.
// Settings that are not known count as safe.
func (s Settings) SafeForLeases() bool {
	return !protocol.TopicOf(s).HidesLeases()
}

func (s Settings) duration(name string) (time.Duration, bool) {
	ms, err := strconv.ParseInt(s[name], 10, 64)
	return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, err == nil
}

// batchLimit returns the size of the largest batch that both the topic and a client take.
func (s Settings) batchLimit(clientLimit int) int {
	if size, err := strconv.Atoi(s["max.message.bytes"]); err == nil && size > 0 {
		return min(size, clientLimit)
	}
	return clientLimit
}
