package consumer

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"strconv"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/repository"
)

// callTarget decodes, routes and delivers a record. The caller's code gets only copies of it.
func callTarget(ctx context.Context, s *settings, subscription *Subscription, m *kafka.Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			s.logger.Error().Err(err).Bytes("stack", debug.Stack()).Msg("the target panicked")
		}
	}()
	var msg any
	if m.Value != nil {
		if msg, err = s.decode(subscription.Topic, bytes.Clone(m.Value)); err != nil {
			return fmt.Errorf("decode the value: %w", err)
		}
	}
	fields := make(map[string]string, len(m.Headers))
	for _, header := range m.Headers {
		fields[header.Key] = string(header.Value)
	}
	topic := subscription.Topic
	if subscription.Route != nil {
		if topic, err = subscription.Route(topic, string(m.Key), fields, msg); err != nil {
			return fmt.Errorf("route the record: %w", err)
		}
	}
	return s.target.OnEvent(ctx, topic, msg, fields)
}

// insideTarget reports whether callTarget is among the callers. Stop has no context to tell it so,
// and would otherwise wait for its own caller.
func insideTarget() bool {
	name := runtime.FuncForPC(reflect.ValueOf(callTarget).Pointer()).Name()
	callers := make([]uintptr, 1024)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for {
		frame, more := frames.Next()
		if frame.Function == name || !more {
			return frame.Function == name
		}
	}
}

// identify returns a record's ID. A place in the log includes the topic's ID, since a recreated
// topic repeats its offsets.
func identify(s *settings, m *kafka.Message, topicID string) string {
	if id := givenID(s, m); id != "" {
		return repository.FitID(id)
	}
	topicPartition := m.TopicPartition
	id := *topicPartition.Topic + ":" + strconv.Itoa(int(topicPartition.Partition)) + ":" + strconv.FormatInt(int64(topicPartition.Offset), 10)
	if topicID == "" {
		return id
	}
	return id + "@" + topicID
}

func givenID(s *settings, m *kafka.Message) (id string) {
	if s.id == nil {
		id, _ = eventid.Lookup(m)
		return id
	}
	defer func() {
		if cause := recover(); cause != nil {
			s.logger.Error().Str("panic", fmt.Sprint(cause)).Stringer("record", m).
				Msg("the ID function panicked, so copies of this record will not be recognised")
		}
	}()
	return s.id(cloneMessage(m))
}
