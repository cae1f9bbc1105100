package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/commitmeta"
	"github.com/seenlog/seenlog/internal/kafka"
)

// abortGrace is how long a target gets to notice that its context has ended.
const abortGrace = 5 * time.Second

// Assigned implements [kafka.Listener].
func (s *session) Assigned(names []kafka.TopicPartition) ([]kafka.GroupOffset, error) {
	starts, err := s.chooseStarts(names)
	if err != nil {
		return nil, err
	}
	offsets, described := make([]kafka.GroupOffset, len(starts)), make([]string, len(starts))
	for i, from := range starts {
		offsets[i], described[i] = from.GroupOffset, fmt.Sprintf("%s[%d]@%d", from.Topic, from.Partition, max(from.Offset, 0))
		s.partitions[from.Name()] = s.begin(from)
	}
	s.publishPartitions()
	s.joined.Store(true)
	s.committer.progress.Raise() // a move to a cut is to be noted at once
	s.log.Info().Str("partitions", fmt.Sprint(described)).Msg("assigned")
	return offsets, nil
}

// Failed implements [kafka.Listener].
func (s *session) Failed(err error) {
	switch {
	case s.alive.Err() != nil:
	case isRefusal(err):
		s.refused(err)
	default:
		s.log.Warn().Err(err).Msg("the Kafka client must be replaced; rejoining")
		s.end()
	}
}

func (s *session) chooseStarts(names []kafka.TopicPartition) ([]start, error) {
	if err := s.alive.Err(); err != nil {
		return nil, err
	}
	if len(names) == 0 { // as can happen in an outage, where a failed question would cost the membership
		return nil, nil
	}
	stored, err := s.storedOffsets(names)
	if err != nil {
		return nil, err
	}
	if err := s.checkCluster(); err != nil {
		return nil, err
	}
	starts := make([]start, len(stored))
	for i, commit := range stored {
		id, known := s.topicIDs[commit.Topic]
		if !known {
			return nil, fmt.Errorf("topic %s is new", commit.Topic)
		}
		topic := source{origin: commitmeta.Origin{ClusterID: s.clusterID, TopicID: id}, recreated: id != s.member.firstTopicIDs[commit.Topic]}
		starts[i] = chooseStart(commit, topic, s.config.Start, s.config.Cut)
		if starts[i].foreign {
			log := s.logOf(commit.Name())
			log.Warn().Int64("offset", commit.Offset).Msg("the stored offset is from another topic of this name, " +
				"so it is not used; if MirrorMaker translated it, set it again with a tool that writes no metadata")
		}
	}
	return starts, s.checkCut(starts)
}

// Revoked implements [kafka.Listener]. It lets running work finish even if the partitions are lost: its lease
// still keeps their new owner from repeating it.
func (s *session) Revoked(names []kafka.TopicPartition, how kafka.Revocation) {
	s.joined.Store(how == kafka.RevokedSome)
	var partitions []*partition
	for _, name := range names {
		if p := s.partitions[name]; p != nil {
			partitions = append(partitions, p)
		}
	}
	if len(partitions) == 0 {
		return
	}
	lost := how == kafka.Lost
	if err := s.release(partitions, !lost); err != nil {
		s.log.Warn().Err(err).Msg("the partitions' next owner will read some records again")
	}
	s.log.Info().Int("partitions", len(partitions)).Bool("lost", lost).Msg("revoked")
}

// release settles the partitions' work, commits it if it still may, and forgets them.
func (s *session) release(partitions []*partition, commit bool) error {
	if len(partitions) == 0 {
		return nil
	}
	if !commit {
		s.forget(partitions)
		return s.drain(partitions)
	}
	defer s.forget(partitions)
	err := s.drain(partitions)
	for _, p := range partitions {
		p.drained.Store(true)
	}
	return errors.Join(err, s.committer.flush(s.commitPatience()))
}

// commitPatience lets a stop outlast a rejoin that holds up its last commit. A rejoin waits for a peer
// that drains, or for the session of one that is gone. A revocation comes only after it.
func (s *session) commitPatience() time.Duration {
	if s.alive.Err() == nil || !s.config.Membership.CommitsBehindJoin {
		return requestTimeout
	}
	return requestTimeout + max(s.member.sessionTimeouts[0], s.config.DrainTimeout+abortGrace)
}

func (s *session) forget(partitions []*partition) {
	for _, p := range partitions {
		delete(s.partitions, p.name)
	}
	s.paused = slices.DeleteFunc(s.paused, func(p *partition) bool { return slices.Contains(partitions, p) })
	s.publishPartitions()
}

func (s *session) drain(partitions []*partition) error {
	for _, p := range partitions {
		p.queue.Stop()
	}
	s.outwaitOutage(partitions)
	if awaitStopped(partitions, s.config.DrainTimeout) == nil {
		return nil
	}
	for _, p := range partitions {
		p.queue.Abort()
	}
	if p := awaitStopped(partitions, min(abortGrace, s.config.DrainTimeout)); p != nil {
		return fmt.Errorf("abandoned work on %s: the target ignores its context, or the state topic is unreachable", p.name)
	}
	return nil
}

// outwaitOutage keeps the drain timeout from running while the brokers are away. Work that waits for
// them would be given up and repeated, only because the session is short.
func (s *session) outwaitOutage(partitions []*partition) {
	const step = 100 * time.Millisecond
	deadline := time.Now().Add(s.config.Membership.MaxPoll / 3)
	for s.silence() > 3*watchInterval && s.alive.Err() == nil && time.Now().Before(deadline) {
		if awaitStopped(partitions, step) == nil {
			return
		}
	}
}

// awaitStopped returns a partition whose worker did not end in time, or nil.
func awaitStopped(partitions []*partition, timeout time.Duration) *partition {
	expired := time.After(timeout)
	for _, p := range partitions {
		select {
		case <-p.queue.Stopped():
		case <-expired:
			return p
		}
	}
	return nil
}

func (s *session) publishPartitions() {
	s.snapshot.Store(new(slices.Collect(maps.Values(s.partitions))))
}
