package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/commitmeta"
	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/pause"
)

const (
	// commitSpacing lets records that finish close together share a commit.
	commitSpacing = 10 * time.Millisecond
	commitRetry   = 500 * time.Millisecond
	flushRetry    = 50 * time.Millisecond
	// confirmInterval is how long a finished record may wait for the rest of its batch.
	confirmInterval = 50 * time.Millisecond
)

// committer is the only goroutine that commits, so commits keep their order and nothing else waits
// for the group's coordinator.
type committer struct {
	session  *session
	progress delivery.Signal
	flushes  chan chan error
	running  context.Context // outlasts the session, for its last commit
	stop     context.CancelFunc
	notes    commitmeta.Encoder
	noteLog  zerolog.Logger // for what each commit would say again
}

func newCommitter(s *session) *committer {
	c := &committer{
		session: s, progress: delivery.NewSignal(), flushes: make(chan chan error),
		noteLog: s.log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute}),
	}
	c.running, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *committer) run() {
	interval := c.session.config.CommitInterval
	periodic := interval > 0
	// In turn it waits for a timer, and then, unless the timer is all that counts, for progress.
	var progress delivery.Signal
	timer := time.NewTimer(0)
	if periodic {
		timer.Reset(interval)
	}
	defer timer.Stop()
	for {
		select {
		case <-c.running.Done():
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
			level := zerolog.WarnLevel
			if errors.Is(err, kafka.ErrRebalancing) || c.running.Err() != nil { // as in every deployment
				level = zerolog.DebugLevel
			}
			c.session.log.WithLevel(level).Err(err).Msg("will commit again")
			wait = commitRetry
			c.progress.Raise()
		}
		if periodic {
			wait = interval
		}
		timer.Reset(wait)
	}
}

// flush commits all that is finished, and waits a bounded time for the result. A rebalance that is
// under way refuses commits for a moment, and giving up then would have the work repeated.
func (c *committer) flush(patience time.Duration) error {
	expired := time.After(patience)
	err := fmt.Errorf("commit offsets: the group's coordinator did not answer in %s", patience)
	flushes, reply := c.flushes, make(chan error, 1)
	var again <-chan time.Time
	for {
		select {
		case flushes <- reply:
			flushes = nil
		case err = <-reply:
			if !errors.Is(err, kafka.ErrRebalancing) && !errors.Is(err, kafka.ErrCoordinatorMoving) {
				return err
			}
			again = time.After(flushRetry)
		case <-again:
			flushes = c.flushes
		case <-expired:
			return err
		}
	}
}

func (c *committer) commit() error {
	err := c.send(true)
	if errors.Is(err, kafka.ErrTooLarge) {
		c.noteLog.Warn().Err(err).Msg("the next owner will read finished records again; raise the brokers' offset.metadata.max.bytes")
		return c.send(false)
	}
	return err
}

// send commits the offsets that have moved. A commit can note what is finished
// beyond its offset, which the next owner then skips.
func (c *committer) send(noteFinished bool) error {
	var commits []kafka.GroupOffset
	made := map[*partition]delivery.Commit{}
	for _, p := range c.session.assigned() {
		next, note, due := p.queue.NextCommit(p.committed, p.drained.Load())
		if !due {
			continue
		}
		if !noteFinished {
			note = commitmeta.Note{}
		}
		commits = append(commits, c.describe(p, next.Offset, note))
		made[p] = next
	}
	if len(commits) == 0 {
		return nil
	}
	if err := c.session.client.Commit(c.running, commits); err != nil {
		c.session.member.commitFailures.Add(1)
		if isRefusal(err) {
			c.session.refused(err)
		}
		return fmt.Errorf("commit offsets: %w", err)
	}
	for p, commit := range made {
		p.committed = commit
	}
	c.session.member.commits.Add(1)
	return nil
}

// describe gives an offset its leader epoch and its metadata.
func (c *committer) describe(p *partition, offset int64, note commitmeta.Note) kafka.GroupOffset {
	epoch, noteEpoch := p.epochs.forCommit(offset)
	field, whole := c.notes.Field(note, offset)
	if !whole {
		c.noteLog.Warn().Stringer("partition", p.name).
			Msg("a commit has no room for all that is finished beyond it, so the next owner will read some of that again")
	}
	if field != "" {
		field += commitmeta.EpochField(noteEpoch)
	}
	return kafka.GroupOffset{
		Topic: p.name.Topic, Partition: p.name.Partition, Offset: offset, LeaderEpoch: epoch, Metadata: p.metadata.String() + field,
	}
}

// confirmLoop runs beside the committer because the repository may have to wait for Kafka.
func (s *session) confirmLoop() {
	for pause.For(s.alive, confirmInterval) {
		for _, p := range s.assigned() {
			p.queue.Confirm(s.alive)
		}
	}
}
