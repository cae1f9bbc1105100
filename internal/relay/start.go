package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/commitmeta"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/txnoutcome"
)

const (
	// handoverTimeout is how long a session waits for a live replica to close its own, before it ends that.
	handoverTimeout = 3 * time.Second
	// reachStep is how many offsets a session may claim between two notes, and so how many are checked if an operator skips them.
	reachStep = 1 << 18
	// believeShortAfter is how long a log must seem to end too early.
	believeShortAfter = 10 * time.Second
)

var errDeposedLeader = errors.New("it ends before records that were there, perhaps only for a leader that has been replaced")

// open takes the session's places in the journal.
func (s *session) open(ctx context.Context) error {
	members := s.member.assignment.now().Members
	waiting, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	id := TransactionalID(s.cfg.Group, s.name)
	_ = s.journal.await(waiting, func(j *rules.Journal) bool { // waiting only spares the other an abort
		return !slices.ContainsFunc(j.Holders(s.places), func(holder int64) bool {
			return slices.Contains(members, j.Sessions[holder].Member) && j.Sessions[holder].TransactionalID != id
		})
	})
	memberID, err := s.member.confirm(ctx)
	if err != nil {
		return err
	}
	if !slices.Equal(s.member.assignment.now().Places, s.places) {
		return restartError{errors.New("the group has moved the partitions")}
	}
	open := &record.Open{Member: memberID, TransactionalID: id, Places: slices.Concat(s.places, s.orphans())}
	s.id, err = s.journal.append(ctx, s.client, record.Entry{Open: open})
	return err
}

// orphans returns the places that are gone, or no longer copied, and may hold winners. The owner of the first place retires them.
func (s *session) orphans() (places []record.Place) {
	s.journal.view(func(j *rules.Journal) {
		if !slices.Contains(s.places, record.Place{Topic: j.Settings.Sources[0]}) {
			return
		}
		for place, stream := range j.Streams {
			source, copied := s.layout.sources[place.Topic]
			gone := copied && place.Partition >= source.partitions && stream.TopicID != source.id
			dropped := !copied && !slices.Contains(j.Settings.Sources, place.Topic) && place.Topic != j.Settings.Leftovers
			if (gone || dropped) && (stream.Reach > stream.Next || stream.Pending != nil || len(stream.Abandoned) > 0) {
				places = append(places, place)
			}
		}
	})
	slices.SortFunc(places, rules.ComparePlaces)
	return places
}

// start settles what the last owners left, and decides where each stream goes on.
func (s *session) start(ctx context.Context) error {
	session, err := s.journal.session(s.id)
	if err != nil {
		return err
	}
	streams := make([]record.Stream, len(session.Places))
	s.journal.view(func(j *rules.Journal) {
		for i, place := range session.Places {
			streams[i] = j.Streams[place]
		}
	})
	s.fence(ctx, session)
	if err := s.settle(ctx, streams); err != nil {
		return err
	}
	active, retired := streams[:len(s.places)], streams[len(s.places):]
	if err := s.plan(ctx, active, session.FirstRun); err != nil {
		return err
	}
	for i := range retired {
		retired[i] = rules.Retire(retired[i], session.FirstRun+uint32(len(active)+i))
	}
	notes, first := rules.NewCopier(s.id, active, reachStep)
	first.Starts = append(first.Starts, retired...)
	if err := s.journal.note(ctx, s.client, first); err != nil {
		return err
	}
	s.notes = notes
	clear(s.truncated)
	s.shortSince = time.Time{}
	if err := s.abandon(ctx, first); err != nil {
		return err
	}
	s.positions.Store(new(notes.Positions()))
	s.counts.session.Store(s)
	if err := s.markOffsets(ctx); err != nil {
		return err
	}
	return s.listen(ctx)
}

// fence ends the transactions of the ousted, which would hold up the target's readers until they timed out.
func (s *session) fence(ctx context.Context, session record.OpenSession) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	for _, id := range session.Ousted {
		if id == session.TransactionalID {
			continue
		}
		if err := txnoutcome.Fence(ctx, s.Relay.client, id, s.cfg.TransactionTimeout); err != nil && !errors.Is(err, context.Canceled) {
			s.cfg.Logger.Warn().Err(err).Msg("cannot end another replica's transaction, so its partitions may wait for transaction.timeout.ms")
		}
	}
}

// settle asks the target how each pending commit ended.
func (s *session) settle(ctx context.Context, streams []record.Stream) error {
	writes := map[int]txnoutcome.Write{}
	for i, stream := range streams {
		if p := stream.Pending; p != nil && stream.TargetID == s.layout.target.id {
			writes[i] = txnoutcome.Write{ProducerID: p.ProducerID, Partition: p.Partition, Offset: p.LastCopy}
		}
	}
	outcomes, err := s.outcomesOf(ctx, slices.Collect(maps.Values(writes)))
	if err != nil {
		return err
	}
	for i, stream := range streams {
		outcome := txnoutcome.Aborted
		if write, pending := writes[i]; pending {
			outcome = outcomes[write]
		}
		if outcome == txnoutcome.Absent && s.doubts() {
			return fmt.Errorf("the target %q: %w", s.cfg.To, errDeposedLeader)
		}
		if (outcome == txnoutcome.Deleted || outcome == txnoutcome.Absent) && !s.cfg.AllowRepeats {
			p := stream.Pending
			return finalf("the target %q no longer has offset %d of partition %d, which tells whether %v was copied from offset %d to %d; "+
				"%s once to copy those again", s.cfg.To, p.LastCopy, p.Partition, stream.Place, stream.Next, p.Next-1, allowRepeats)
		}
		streams[i] = rules.Settle(stream, outcome == txnoutcome.Committed)
	}
	return nil
}

// outcomesOf waits for the target's markers, which for a transaction that nobody has ended come after its timeout.
func (s *session) outcomesOf(ctx context.Context, writes []txnoutcome.Write) (map[txnoutcome.Write]txnoutcome.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.TransactionTimeout+s.cfg.Timeout)
	defer cancel()
	open := func(options ...kgo.Opt) (*kgo.Client, error) { return s.newClient(ctx, options...) }
	return txnoutcome.Decide(ctx, open, s.cfg.To, writes)
}

// doubts reports whether it is too soon to believe that a log has lost records. A leader that was deposed
// during a pause gives an old end, until it hears of that.
func (s *session) doubts() bool {
	if s.shortSince.IsZero() {
		s.shortSince = time.Now()
	}
	return time.Since(s.shortSince) < believeShortAfter
}

// plan replaces each settled stream with its start.
func (s *session) plan(ctx context.Context, streams []record.Stream, firstRun uint32) error {
	// An earlier consumer's transaction may hold the group's offsets for this long.
	ctx, cancel := context.WithTimeout(ctx, s.cfg.TransactionTimeout+s.cfg.Timeout)
	defer cancel()
	offsets, err := s.groupOffsets(ctx, s.cfg.Group)
	if err != nil {
		return err
	}
	spans, err := s.spansOf(ctx, s.places, kafka.ReadUncommitted)
	if err != nil {
		return err
	}
	firsts, err := s.firstOffsets(ctx, streams)
	if err != nil {
		return err
	}
	for i, place := range s.places {
		holds, topicID := spans[place], s.layout.sources[place.Topic].id
		source := rules.Source{
			Place: place, TopicID: topicID, Start: holds.Start, End: holds.End, First: min(max(firsts[place], holds.Start), holds.End),
			Reset: s.resetOf(offsets, place, topicID), Truncated: rules.None,
		}
		s.hasResets = s.hasResets || source.Reset != rules.None
		if at, truncated := s.truncated[place]; truncated {
			source.Truncated = at
		}
		was := streams[i]
		short := was.TopicID == topicID && was.Next > holds.End
		if short && holds.Epoch >= 0 && holds.Epoch < was.Epoch || (short || source.Reset > holds.End) && s.doubts() {
			return fmt.Errorf("%v: %w", place, errDeposedLeader)
		}
		if short && source.Truncated == rules.None && source.Reset == rules.None {
			if source.Truncated, err = s.truncation(ctx, was, holds); err != nil {
				return err
			}
		}
		start := rules.Plan(streams[i], source, firstRun+uint32(i))
		if start.Missed > 0 { // each session meets the gap again, until one has started
			s.counts.outrun.Add(max(0, min(start.Missed, start.Next-s.outrunTo[place])))
			s.outrunTo[place] = start.Next
		}
		log := s.cfg.Logger.With().Str("topic", place.Topic).Int32("partition", place.Partition).Logger()
		if start.Warning != "" {
			log.Warn().Msg(start.Warning)
		}
		if start.TargetID != s.layout.target.id {
			start.TargetID, start.Lost.TargetEnd = s.layout.target.id, 0
		}
		if start.LostLog {
			if start.Lost, err = s.lostLog(ctx, place); err != nil {
				return err
			}
		}
		streams[i] = start.Stream

		stored, _ := offsets.Lookup(place.Topic, place.Partition)
		stream := &stream{Stream: start.Stream, index: i, target: s.topics.targetPartition(place), cut: commitmeta.Parse(&stored.Metadata).Cut}
		if identifier := s.identifiers[place.Topic]; identifier != nil {
			stream.identifier = identifier.Partition(place.Partition, sourceLog{s, place.Topic}, log)
		}
		stream.read.Store(start.Next)
		s.streams = append(s.streams, stream)
	}
	return nil
}

// lostLog notes where the copies of a lost log end. Its last commit is settled, so none can follow.
func (s *session) lostLog(ctx context.Context, place record.Place) (record.LostLog, error) {
	partition := s.topics.targetPartition(place)
	spans, err := s.spans(ctx, s.cfg.To, []int32{partition}, kafka.ReadUncommitted)
	return record.LostLog{UnixMilli: time.Now().UnixMilli(), TargetEnd: spans[partition].End}, err
}

// truncation asks where a log that ends too early parted from what was read, and returns rules.None if the brokers cannot tell.
// A reader learns that only while it runs, and stops at the first of several partitions.
func (r *Relay) truncation(ctx context.Context, was record.Stream, holds kafka.Span) (int64, error) {
	if was.Epoch < 0 || holds.Epoch <= was.Epoch { // within one epoch, the log may have been written over from anywhere
		return rules.None, nil
	}
	answers, err := r.admin.OffsetForLeaderEpoch(ctx, kadm.OffsetForLeaderEpochRequest{was.Topic: {was.Partition: was.Epoch}})
	answer, answered := answers[was.Topic][was.Partition]
	if err = cmp.Or(err, answer.Err); err != nil {
		return rules.None, fmt.Errorf("find where %v has lost records: %w", was.Place, err)
	}
	if !answered || answer.EndOffset < 0 {
		return rules.None, nil
	}
	return min(answer.EndOffset, holds.End), nil
}

// firstOffsets returns where the settings' times put the streams that are new.
func (s *session) firstOffsets(ctx context.Context, streams []record.Stream) (map[record.Place]int64, error) {
	firsts := map[record.Place]int64{}
	if !slices.ContainsFunc(streams, func(s record.Stream) bool { return len(s.Runs) == 0 }) {
		return firsts, nil
	}
	for topic, since := range s.journal.settings().Since {
		if _, copied := s.layout.sources[topic]; !copied {
			continue
		}
		listed, err := s.admin.ListOffsetsAfterMilli(ctx, since.UnixMilli, topic)
		if err == nil {
			err = listed.Error()
		}
		if err != nil {
			return nil, fmt.Errorf("find where %q was at %v: %w", topic, time.UnixMilli(since.UnixMilli), err)
		}
		for partition, first := range listed[topic] {
			if partition < since.Partitions {
				firsts[record.Place{Topic: topic, Partition: partition}] = first.Offset
			}
		}
	}
	return firsts, nil
}

// abandon tells the shards of the ranges in the session's first note, and then takes them out of the journal.
func (s *session) abandon(ctx context.Context, first *record.Note) error {
	change := &record.Abandonment{Session: s.id}
	for i := range first.Starts {
		change.Ranges = append(change.Ranges, first.Starts[i].Abandoned...)
		first.Starts[i].Abandoned = nil
	}
	if len(change.Ranges) == 0 {
		return nil
	}
	writing, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	if err := s.tellShards(writing, s.client, change); err != nil {
		return err
	}
	return s.journal.note(ctx, s.client, first)
}

// markOffsets commits the group's offsets before anything is copied, so that no reset is carried out twice.
func (s *session) markOffsets(ctx context.Context) error {
	if !s.hasResets {
		return nil
	}
	for deadline := time.Now().Add(s.cfg.Timeout); ; {
		err := s.commitOffsets(ctx)
		passing := kerr.IsRetriable(err) || isAny(err, kerr.RebalanceInProgress, kerr.IllegalGeneration)
		if !passing || time.Now().After(deadline) || !pause.For(ctx, 20*time.Millisecond) {
			return err
		}
	}
}

// listen has the client read the verdicts that come from now on.
func (s *session) listen(ctx context.Context) error {
	topic, partition := s.layout.verdicts.name, record.VerdictPartition(s.id, s.settings.Shards)
	spans, err := s.spans(ctx, topic, []int32{partition}, kafka.ReadUncommitted)
	if err != nil {
		return err
	}
	s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(spans[partition].End)}})
	return nil
}

// spansOf returns what the places hold.
func (r *Relay) spansOf(ctx context.Context, places []record.Place, level kafka.Isolation) (map[record.Place]kafka.Span, error) {
	partitions := map[string][]int32{}
	for _, place := range places {
		partitions[place.Topic] = append(partitions[place.Topic], place.Partition)
	}
	all := map[record.Place]kafka.Span{}
	for topic := range partitions {
		spans, err := r.spans(ctx, topic, partitions[topic], level)
		if err != nil {
			return nil, err
		}
		for partition, holds := range spans {
			all[record.Place{Topic: topic, Partition: partition}] = holds
		}
	}
	return all, nil
}
