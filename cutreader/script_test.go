//go:build cgo

package cutreader_test

import (
	"context"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/cutreader"
)

// scripted is a topic and a consumer of it in one. It behaves as librdkafka does where the reader
// depends on that: a marker moves the position silently, and a gap at the tail gives only an EOF.
type scripted struct {
	logs  []*partitionLog // none: the topic does not exist
	clock int64
	noEOF bool

	events     []kafka.Event // served before any record; a nil is an empty poll
	queryFault error
	onPoll     func()

	assigned    map[int32]*fetcher
	assignments [][]kafka.TopicPartition
	pollTimeout int
	delivered   int
}

type partitionLog struct {
	start, end int64
	records    []*kafka.Message // in offset order
}

type fetcher struct {
	next     kafka.Offset
	position kafka.Offset
	sentEOF  bool
}

// marker stands in the Opaque field of a transaction marker.
type marker struct{}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func newScripted(partitions int) *scripted {
	s := &scripted{}
	s.recreate(partitions)
	return s
}

func (s *scripted) recreate(partitions int) {
	s.logs = nil
	for range partitions {
		s.logs = append(s.logs, &partitionLog{})
	}
}

func (s *scripted) write(partition int32, key, value []byte) *kafka.Message {
	log := s.logs[partition]
	s.clock++
	m := &kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: new(cutreader.Topic), Partition: partition, Offset: kafka.Offset(log.end)},
		Key:            key, Value: value, Timestamp: time.UnixMilli(s.clock),
	}
	log.records = append(log.records, m)
	log.end++
	return m
}

func (s *scripted) publish(t failer, partition int32, epochs ...int64) {
	t.Helper()
	for _, epoch := range epochs {
		key, value := encode(t, group, epoch, cutreader.Complete)
		s.write(partition, key, value)
	}
}

func (s *scripted) withdraw(t failer, partition int32, epoch int64) *kafka.Message {
	t.Helper()
	key, _ := encode(t, group, epoch, cutreader.Complete)
	return s.write(partition, key, nil)
}

func (s *scripted) commit(partition int32) {
	s.write(partition, nil, nil).Opaque = marker{}
}

// compact keeps each key's last record, unless that is a tombstone.
func (s *scripted) compact(partition int32) {
	log := s.logs[partition]
	last := map[string]*kafka.Message{}
	for _, m := range log.records {
		last[string(m.Key)] = m
	}
	log.records = slices.DeleteFunc(log.records, func(m *kafka.Message) bool { return last[string(m.Key)] != m || m.Value == nil })
}

func (s *scripted) deleteBelow(partition int32, offset int64) {
	log := s.logs[partition]
	log.start = offset
	log.records = slices.DeleteFunc(log.records, func(m *kafka.Message) bool { return int64(m.TopicPartition.Offset) < offset })
}

func (s *scripted) GetMetadata(topic *string, _ bool, _ int) (*kafka.Metadata, error) {
	found := kafka.TopicMetadata{Topic: *topic, Partitions: make([]kafka.PartitionMetadata, len(s.logs))}
	if len(s.logs) == 0 {
		found.Error = kafka.NewError(kafka.ErrUnknownTopicOrPart, "", false)
	}
	return &kafka.Metadata{Topics: map[string]kafka.TopicMetadata{*topic: found}}, s.queryFault
}

func (s *scripted) OffsetsForTimes(times []kafka.TopicPartition, _ int) ([]kafka.TopicPartition, error) {
	answers := slices.Clone(times)
	for i, query := range times {
		answers[i].Offset = kafka.Offset(s.logs[query.Partition].end)
		if query.Offset == kafka.OffsetBeginning {
			answers[i].Offset = kafka.Offset(s.logs[query.Partition].start)
		}
	}
	return answers, nil
}

func (s *scripted) Assign(partitions []kafka.TopicPartition) error {
	s.assignments = append(s.assignments, partitions)
	s.assigned = map[int32]*fetcher{}
	for _, p := range partitions {
		s.assigned[p.Partition] = &fetcher{next: p.Offset, position: kafka.OffsetInvalid}
	}
	return nil
}

func (s *scripted) Unassign() error {
	s.assigned = nil
	return nil
}

func (s *scripted) Position(partitions []kafka.TopicPartition) ([]kafka.TopicPartition, error) {
	positions := slices.Clone(partitions)
	for i, p := range partitions {
		positions[i].Offset = s.assigned[p.Partition].position
	}
	return positions, nil
}

func (s *scripted) Poll(timeoutMs int) kafka.Event {
	s.pollTimeout = timeoutMs
	if s.onPoll != nil {
		s.onPoll()
	}
	if len(s.events) > 0 {
		event := s.events[0]
		s.events = s.events[1:]
		return event
	}
	for partition := range int32(len(s.logs)) {
		if f := s.assigned[partition]; f != nil {
			if event := s.fetch(partition, f); event != nil {
				return event
			}
		}
	}
	time.Sleep(time.Duration(timeoutMs) * time.Millisecond) // virtual time: see synctest in the tests
	return nil
}

func (s *scripted) fetch(partition int32, f *fetcher) kafka.Event {
	log := s.logs[partition]
	if int64(f.next) < log.start || int64(f.next) > log.end {
		f.next = kafka.Offset(log.end) // auto.offset.reset=latest, the client's default
	}
	for _, m := range log.records {
		if m.TopicPartition.Offset < f.next {
			continue
		}
		f.next, f.sentEOF = m.TopicPartition.Offset+1, false
		f.position = f.next
		if m.Opaque != (marker{}) {
			s.delivered++
			return m
		}
	}
	if s.noEOF || f.sentEOF {
		return nil
	}
	f.sentEOF = true
	return kafka.PartitionEOF{Topic: new(cutreader.Topic), Partition: partition, Offset: kafka.Offset(log.end)}
}

const group = "nightly"

func encode(t failer, group string, epoch int64, status cutreader.Status) (key, value []byte) {
	t.Helper()
	cut := vectorCut()
	cut.Group, cut.Epoch, cut.Status = group, epoch, status
	key, value, err := cutreader.Encode(cut)
	if err != nil {
		t.Fatalf("Encode: %v", err)
	}
	return key, value
}

// wantEpochs reads without a deadline, as the reader must not need one.
func wantEpochs(t failer, r *cutreader.Reader, want ...int64) {
	t.Helper()
	cuts, err := r.CompleteCutsAfter(context.Background(), group, cutreader.AllEpochs)
	if got := epochsOf(cuts); err != nil || !slices.Equal(got, want) {
		t.Fatalf("epochs = %v, %v, want %v", got, err, want)
	}
}

func epochsOf(cuts []cutreader.Cut) []int64 {
	var epochs []int64
	for _, cut := range cuts {
		epochs = append(epochs, cut.Epoch)
	}
	return epochs
}
