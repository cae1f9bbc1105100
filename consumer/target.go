//go:build cgo

package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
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
	if _, typed := s.target.(typedTarget); m.Value != nil && (!typed || subscription.Route != nil) {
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
	if s.contextFunc != nil {
		if ctx = s.contextFunc(ctx, fields); ctx == nil || RecordFrom(ctx) == nil {
			return errors.New("the function of WithContextFunc must derive its context from the one that it is given")
		}
	}
	return s.target.OnEvent(ctx, topic, msg, fields)
}
