package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/seenlog/seenlog/internal/delivery"
)

// handler returns what decodes, routes and delivers a subscription's records. The caller's code gets only
// copies of them, and only those that it can see.
func (s *settings) handler(subscription Subscription) delivery.Handler {
	_, readsRecord := s.target.(RecordFunc)
	if target, ok := s.target.(delivery.StoringTarget); ok {
		_, readsRecord = target.IDStore()
	}
	needsMsg := !readsRecord || subscription.Route != nil
	needsFields := needsMsg || s.contextFunc != nil
	return func(ctx context.Context, m *Message) (err error) {
		var msg any
		if needsMsg && m.Value != nil {
			if msg, err = s.decode(m.Topic, m.Value); err != nil {
				return decodingFailed(err)
			}
		}
		var fields map[string]string
		if needsFields {
			fields = fieldsOf(m)
		}
		topic := subscription.Topic
		if subscription.Route != nil {
			if topic, err = subscription.Route(topic, string(m.Key), fields, msg); err != nil {
				return fmt.Errorf("route the record: %w", err)
			}
		}
		if s.contextFunc != nil {
			ctx = s.contextFunc(ctx, fields)
			if ctx == nil || RecordFrom(ctx) == nil {
				return errors.New("the function of WithContextFunc must derive its context from the one that it is given")
			}
		}
		err = s.target.OnEvent(ctx, topic, msg, fields)
		// A wrapper may have swallowed or reworded an inbox's refusal, and the record must not pass for that.
		if refusal := s.admission.Refusal(); refusal != nil {
			return refusal
		}
		return err
	}
}

func fieldsOf(m *Message) map[string]string {
	fields := make(map[string]string, len(m.Headers))
	for _, header := range m.Headers {
		fields[header.Key] = string(header.Value)
	}
	return fields
}
