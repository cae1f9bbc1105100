//go:build cgo

package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// roomWait is how long a full partition may hold up the others before it is paused. A pause
// discards what librdkafka has fetched ahead, which a quick target would need at once.
const roomWait = 20 * time.Millisecond

// fill returns the share of its limits that the queue uses, and whether the target has run out of records.
func (p *partition) fill(u usage) (share float64, starved bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.consumer.settings
	share = max(float64(len(p.window.entries))/float64(s.queueRecords), float64(p.window.bytes)/float64(s.queueBytes), u.share(p))
	return share, len(p.window.waiting) == 0 && p.busy.Load() == 0
}

// pauseFull pauses the staged partitions that are full, or all if the memory is.
func (s *session) pauseFull() {
	if len(s.staged) == 0 {
		return
	}
	var expired <-chan time.Time
	for full := s.full(); len(full) > 0; full = s.full() {
		if expired == nil {
			expired = time.After(roomWait)
		}
		select {
		case <-s.room:
		case <-expired:
			s.pause(full)
			return
		}
	}
}

func (s *session) full() (full []*partition) {
	u, candidates := s.usage(), s.staged
	if u.full() {
		candidates = s.assigned()
	}
	for _, p := range candidates {
		if share, _ := p.fill(u); (share >= 1 || u.full()) && !p.paused.Load() {
			full = append(full, p)
		}
	}
	return full
}

func (s *session) pause(partitions []*partition) {
	places := make([]kafka.TopicPartition, len(partitions))
	for i, p := range partitions {
		places[i] = p.at(0)
		p.paused.Store(true)
	}
	if err := s.client.Pause(places); err != nil {
		s.settings.logger.Warn().Err(err).Msg("cannot pause a full partition; rejoining")
		s.end()
	}
	s.paused = append(s.paused, partitions...)
	slices.SortFunc(s.paused, func(a, b *partition) int { return cmp.Compare(a.fetched.turn, b.fetched.turn) })
}

// resumeDrained resumes one partition at a time while memory is short, the longest unserved first.
// Given all at once, librdkafka would fill the room from the same few each time.
func (s *session) resumeDrained() {
	if len(s.paused) == 0 {
		return
	}
	u := s.usage()
	enough := u.full()
	s.resume(func(p *partition) bool {
		if enough {
			return false
		}
		share, starved := p.fill(u)
		due := share <= 0.5 || share < 1 && starved
		enough = due && u.crowded()
		return due
	})
}

func (s *session) resume(due func(*partition) bool) {
	s.paused = slices.DeleteFunc(s.paused, func(p *partition) bool {
		if !due(p) {
			return false
		}
		if err := s.client.Resume([]kafka.TopicPartition{p.at(0)}); err != nil {
			p.log.Warn().Err(err).Msg("cannot resume a partition; rejoining")
			s.end()
		}
		p.paused.Store(false)
		return true
	})
}
