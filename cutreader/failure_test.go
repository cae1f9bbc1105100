//go:build cgo

package cutreader_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/cutreader"
)

// wantFailure checks that a read fails, with no cut, and with an error that mentions all the words.
func wantFailure(ctx context.Context, t *testing.T, r *cutreader.Reader, words ...string) error {
	t.Helper()
	cut, ok, err := r.LatestCompleteCut(ctx, group)
	if err == nil || ok {
		t.Fatalf("got %+v, %v, %v, want an error", cut, ok, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not mention %q", err, word)
		}
	}
	return err
}

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got %v, want %v", err, target)
	}
}

func TestAMissingTopicIsForgotten(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 0, 1)
		wantEpochs(t, r, 1)
		s.recreate(0)
		wantIs(t, wantFailure(t.Context(), t, r), cutreader.ErrTopicMissing)
		s.recreate(3)
		s.publish(t, 0, 2, 3)
		wantEpochs(t, r, 2, 3)
	})
}

func TestAMalformedRecordFailsEveryReadUntilItIsGone(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 2, 1)
		wantEpochs(t, r, 1)
		key, value := encode(t, group, 2, cutreader.Complete)
		s.write(2, key, value[:10])
		s.publish(t, 2, 3)
		for range 3 {
			err := wantFailure(t.Context(), t, r, "partition 2, offset 1")
			wantIs(t, err, cutreader.ErrMalformed)
			if malformed, ok := errors.AsType[*cutreader.MalformedError](err); !ok || malformed.Partition != 2 || malformed.Offset != 1 {
				t.Fatalf("got %#v", err)
			}
		}
		s.withdraw(t, 2, 2)
		s.compact(2)
		wantEpochs(t, r, 1, 3)
	})
}

func TestAReadThatCannotFinishEndsInTime(t *testing.T) {
	gapWithNoEOF := func(s *scripted) { s.logs[1].end, s.noEOF = 4, true }
	brokerDown := func(s *scripted) {
		s.queryFault = kafka.NewError(kafka.ErrTimedOut, "", false)
		s.events = []kafka.Event{kafka.NewError(kafka.ErrTransport, "connection refused", false)}
	}
	neverUp := func(s *scripted) {
		brokerDown(s)
		s.queryFault = kafka.NewError(kafka.ErrTransport, "", false)
	}
	tests := map[string]struct {
		fault    func(*scripted)
		deadline time.Duration
		stall    time.Duration
		took     time.Duration
		want     error
		words    []string
	}{
		"fetching":               {gapWithNoEOF, 0, 0, 15 * time.Second, cutreader.ErrStalled, []string{"partition 1 is at offset 0, short of 4", "enable.partition.eof"}},
		"fetching, impatiently":  {gapWithNoEOF, 0, 1500 * time.Millisecond, 1500 * time.Millisecond, cutreader.ErrStalled, nil},
		"fetching to a deadline": {gapWithNoEOF, 300 * time.Millisecond, 0, 300 * time.Millisecond, context.DeadlineExceeded, []string{"short of 4"}},
		"querying":               {brokerDown, 0, 0, 15 * time.Second, cutreader.ErrStalled, []string{"connection refused"}},
		"connecting":             {neverUp, 0, 0, 15 * time.Second, cutreader.ErrStalled, []string{"connection refused"}},
		"querying to a deadline": {brokerDown, time.Second, 0, time.Second, context.DeadlineExceeded, []string{"connection refused"}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
				test.fault(s)
				ctx, began := t.Context(), time.Now()
				if test.deadline > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, test.deadline)
					defer cancel()
				}
				wantIs(t, wantFailure(ctx, t, r, test.words...), test.want)
				if took := time.Since(began); took < test.took || took > test.took+10*time.Millisecond {
					t.Errorf("took %v of virtual time, want %v", took, test.took)
				}
			}, cutreader.WithStallTimeout(test.stall))
		})
	}
}

func TestSlowProgressIsNotAStall(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 0, 1, 2, 3)
		s.onPoll = func() { time.Sleep(cutreader.DefaultStallTimeout - time.Second) }
		wantEpochs(t, r, 1, 2, 3)
	})
}

func TestErrorsThatWaitingCannotCureFailAtOnce(t *testing.T) {
	denied := kafka.NewError(kafka.ErrTopicAuthorizationFailed, "denied", false)
	tests := map[string]func(*scripted){
		"denied":        func(s *scripted) { s.queryFault = denied },
		"fetch: denied": func(s *scripted) { s.events = []kafka.Event{denied} },
		"fetch partition 0: denied": func(s *scripted) {
			s.events = []kafka.Event{&kafka.Message{TopicPartition: kafka.TopicPartition{Error: denied}}}
		},
		"skipped batch": func(s *scripted) {
			s.events = []kafka.Event{kafka.NewError(kafka.ErrBadCompression, "skipped batch", false)}
		},
		"Fatal": func(s *scripted) { s.events = []kafka.Event{kafka.NewError(kafka.ErrTransport, "", true)} },
		"wrong password": func(s *scripted) {
			s.queryFault = kafka.NewError(kafka.ErrTransport, "", false)
			s.events = []kafka.Event{kafka.NewError(kafka.ErrAuthentication, "wrong password", false)}
		},
	}
	for word, fault := range tests {
		script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
			s.publish(t, 0, 1)
			fault(s)
			began := time.Now()
			err := wantFailure(t.Context(), t, r, word)
			if _, ok := errors.AsType[kafka.Error](err); !ok || time.Since(began) > 0 {
				t.Errorf("%s: got %v after %v", word, err, time.Since(began))
			}
			s.queryFault = nil
			wantEpochs(t, r, 1)
		})
	}
}

func TestStartingOverIsBounded(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 0, 1)
		outOfRange := kafka.NewError(kafka.ErrAutoOffsetReset, "out of range", false)
		s.events = []kafka.Event{outOfRange, outOfRange, outOfRange, outOfRange, outOfRange}
		_ = wantFailure(t.Context(), t, r, "truncated", "partition 0 is at offset 0, short of 1")
		wantEpochs(t, r, 1)
	})
}

func TestCancellingEndsAReadAndAWaitForOne(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.logs[0].end, s.noEOF = 1, true
		reading, cancelReading := context.WithCancel(t.Context())
		failed := make(chan error)
		go func() {
			_, _, err := r.LatestCompleteCut(reading, group)
			failed <- err
		}()
		synctest.Wait()

		waiting, cancelWaiting := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancelWaiting()
		wantIs(t, wantFailure(waiting, t, r), context.DeadlineExceeded)
		cancelReading()
		wantIs(t, <-failed, context.Canceled)
		wantIs(t, wantFailure(reading, t, r), context.Canceled)
	})
}

func TestNoConsumerIsAnError(t *testing.T) {
	_ = wantFailure(t.Context(), t, cutreader.New(nil), "no consumer")
	_ = wantFailure(t.Context(), t, cutreader.New((*kafka.Consumer)(nil)), "no consumer")
}
