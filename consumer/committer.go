//go:build cgo

package consumer

import (
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/pause"
)

const (
	// commitSpacing lets records that finish close together share a commit.
	commitSpacing = 10 * time.Millisecond
	commitRetry   = 500 * time.Millisecond
	// confirmInterval is how long a finished record may wait for the rest of its batch.
	confirmInterval = 50 * time.Millisecond
)

// committer is the only goroutine that commits, so commits keep their order and nothing else waits
// for the group's coordinator.
type committer struct {
	session  *session
	progress signal
	flushes  chan chan error
	quit     chan struct{}
}

func newCommitter(s *session) *committer {
	return &committer{session: s, progress: newSignal(), flushes: make(chan chan error), quit: make(chan struct{})}
}

func (c *committer) run() {
	settings := c.session.settings
	periodic := settings.commitMode == CommitPeriodic
	// In turn it waits for a timer, and then, unless the timer is all that counts, for progress.
	var progress signal
	timer := time.NewTimer(0)
	if periodic {
		timer.Reset(settings.commitInterval)
	}
	defer timer.Stop()
	for {
		select {
		case <-c.quit:
			return
		case reply := <-c.flushes:
			reply <- c.commit()
			continue
		case <-timer.C:
			if !periodic {
				progress = c.progress
				continue
			}
		case <-progress:
			progress = nil
		}
		wait := commitSpacing
		if err := c.commit(); err != nil {
			settings.logger.Warn().Err(err).Msg("will commit again")
			wait = commitRetry
			c.progress.raise()
		}
		if periodic {
			wait = settings.commitInterval
		}
		timer.Reset(wait)
	}
}

// flush commits all that is finished, and waits a bounded time for the result.
func (c *committer) flush() error {
	reply, expired := make(chan error, 1), time.After(requestTimeout)
	select {
	case c.flushes <- reply:
		select {
		case err := <-reply:
			return err
		case <-expired:
		}
	case <-expired:
	}
	return fmt.Errorf("commit offsets: the group's coordinator did not answer in %s", requestTimeout)
}

func (c *committer) stop() { close(c.quit) }

func (c *committer) commit() error {
	var offsets []kafka.TopicPartition
	var partitions []*partition
	for _, p := range c.session.assigned() {
		if point := p.commitPoint(); point != noOffset && point != p.committed {
			offset := p.at(kafka.Offset(point))
			offset.Metadata = new(p.metadata.String())
			offsets, partitions = append(offsets, offset), append(partitions, p)
		}
	}
	if len(offsets) == 0 {
		return nil
	}
	results, err := c.session.client.CommitOffsets(offsets)
	if err == nil {
		err = partitionErrors(results)
	}
	if err != nil {
		c.session.counts.commitFailures.Add(1)
		if isRefusal(err) {
			c.session.refused(err)
		}
		return fmt.Errorf("commit offsets: %w", c.session.client.Explain(err))
	}
	for i, p := range partitions {
		p.committed = int64(offsets[i].Offset)
	}
	c.session.counts.commits.Add(1)
	return nil
}

// confirmLoop runs beside the committer because the repository may have to wait for Kafka.
func (s *session) confirmLoop() {
	for pause.For(s.alive, confirmInterval) {
		for _, p := range s.assigned() {
			p.confirm(s.alive)
		}
	}
}
