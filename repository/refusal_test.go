package repository_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/repository"
)

func TestRefusedWriteLeavesNoMark(t *testing.T) {
	f := newFaulty(t)
	r := f.open(repository.Config{})
	allow := f.refuse(kmsg.Produce, kerr.PolicyViolation)
	_, err := r.Add(t.Context(), "a")
	wantError(t, err, nil, "refused", "Policy violation")
	allow()
	f.want(false, r.Contains, "a")
	f.want(true, r.Add, "a")
}

// After a refusal, librdkafka would resend the stored record under a new epoch.
func TestStoredWriteIsNotStoredAgainAfterAnotherWasRefused(t *testing.T) {
	f := newFaulty(t)
	r, peer := f.open(repository.Config{Partitions: 2}), f.open(repository.Config{Strict: true})
	const refused, stored = "a", "d" // in partitions 0 and 1
	resent := f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1}, Err: kerr.RequestTimedOut, Count: -1})
	f.want(true, r.Add, stored)
	f.want(true, peer.Remove, stored)

	f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{0}, Err: kerr.PolicyViolation})
	_, err := r.Add(t.Context(), refused)
	resent.Remove()
	if err := r.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.want(true, peer.Add, stored)
	wantError(t, err, repository.ErrUnknownOutcome, "Policy violation")
}

func TestEveryCallThatMeetsARefusalNamesIt(t *testing.T) {
	idle := func(context.Context) error { return nil }
	for name, call := range map[string]func(*repository.Repository) error{
		"Add":    func(r *repository.Repository) error { _, err := r.Add(t.Context(), "a"); return err },
		"Remove": func(r *repository.Repository) error { _, err := r.Remove(t.Context(), "a"); return err },
		"Do":     func(r *repository.Repository) error { _, err := r.Do(t.Context(), "a", idle); return err },
		"Clear":  func(r *repository.Repository) error { return r.Clear(t.Context()) },
		"Sync":   func(r *repository.Repository) error { return r.Sync(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFaulty(t)
			r := f.open(repository.Config{})
			f.refuse(kmsg.Produce, kerr.TopicAuthorizationFailed)
			err := call(r)
			if wantError(t, err, nil, "grant Write"); errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("it waited out the timeout: %v", err)
			}
		})
	}
}

func TestWorkThatOutlivesAnothersRefusalNamesIt(t *testing.T) {
	f := newFaulty(t)
	r := f.open(repository.Config{Timeout: 4 * time.Second})
	_, err := r.Do(t.Context(), "a", func(context.Context) error {
		f.refuse(kmsg.Produce, kerr.TopicAuthorizationFailed)
		_, err := r.Add(t.Context(), "another")
		wantError(t, err, repository.ErrUnknownOutcome)
		return nil
	})
	wantError(t, err, repository.ErrUnknownOutcome, "the work is done", "grant Write")
}
