//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// anotherGroup returns a bed with the same topic and table.
func (b *targetBed) anotherGroup() *targetBed {
	return &targetBed{groupBed: &groupBed{Client: b.Client, t: b.t, source: b.source, group: topicName(b.t)}, bank: b.bank}
}

// booking returns a target on an inbox of its own.
func (b *targetBed) booking() consumer.Subscriber {
	return b.open(b.bank.poolConfig()).Target(bookValue)
}

// awaitEnd starts a consumer that must stop by itself with nothing committed, and returns its error.
func (b *targetBed) awaitEnd(builder *consumer.Builder) error {
	b.t.Helper()
	c, err := builder.WithDeadLetter(newTopic(b.t, 1, nil), 1).Build()
	expect.NoError(b.t, err)
	expect.NoError(b.t, c.Start(b.t.Context()))
	ended := make(chan error, 1)
	go func() { ended <- c.Wait() }()
	expect.Eventually(b.t, "the consumer to stop", func() bool { return len(ended) > 0 })
	if stats, at := c.Stats(), b.Committed(b.group, b.source, 0); stats.DeadLettered != 0 || at > 0 {
		b.t.Errorf("it committed offset %d, and counts %+v", at, stats)
	}
	return <-ended
}

func (b *targetBed) wantRefusal(target consumer.Subscriber, first string) {
	b.t.Helper()
	err := b.awaitEnd(b.builder().WithTarget(target))
	if !errors.Is(err, consumer.ErrOtherGroup) {
		b.t.Fatalf("the second group ended with %v", err)
	}
	for _, word := range []string{first, "Scope", "WithSharedState"} {
		if !strings.Contains(err.Error(), word) {
			b.t.Errorf("%q does not name %s", err, word)
		}
	}
}

func TestInboxTargetStopsASecondGroupBeforeItDropsAnEvent(t *testing.T) {
	first := newTargetBed(t)
	first.Write(first.source, recordtest.Event(0, "a"))
	running := first.start(first.builder().WithTarget(first.booking()))
	first.awaitCommit(1)
	first.anotherGroup().wantRefusal(first.booking(), first.group)
	expect.NoError(t, running.Stop())
	first.anotherGroup().wantRefusal(first.booking(), first.group)

	// The one start with WithSharedState need not see an event.
	renamed := first.anotherGroup()
	renamed.source = newTopic(t, 1, nil)
	expect.NoError(t, renamed.start(renamed.builder().WithTarget(renamed.booking()).WithSharedState()).Stop())
	renamed.Write(renamed.source, recordtest.Events(0, "a", "b")...)
	renamed.start(renamed.builder().WithTarget(renamed.booking()))
	renamed.awaitCommit(2)
	first.bank.wantBookings("a", 1)
	first.bank.wantBookings("b", 1)
}

func TestInboxStopsASecondGroupBehindAWrapper(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(*inbox.Inbox[pgx.Tx]) consumer.RecordFunc{
		"that swallows errors": func(in *inbox.Inbox[pgx.Tx]) consumer.RecordFunc {
			return func(ctx context.Context, r *consumer.Record) error {
				_ = in.Target(bookValue).OnEvent(ctx, "", r.Raw().Value, nil)
				return nil
			}
		},
		"that calls Do": func(in *inbox.Inbox[pgx.Tx]) consumer.RecordFunc {
			return func(ctx context.Context, r *consumer.Record) error {
				_, err := in.Do(ctx, r.ID(), func(ctx context.Context, tx pgx.Tx) error { return bookValue(ctx, tx, "", r.Raw().Value, nil) })
				return err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			first := newTargetBed(t)
			target := wrap(first.open(first.bank.poolConfig()))
			first.Write(first.source, recordtest.Event(0, "a"))
			first.start(first.builder().WithTarget(target))
			first.awaitCommit(1)
			first.anotherGroup().wantRefusal(target, first.group)
			first.bank.wantBookings("a", 1)
		})
	}
}

// askAs does what a consumer of a group does before it joins.
func askAs(ctx context.Context, in *inbox.Inbox[pgx.Tx], group string, shared bool) error {
	store, _ := idleTarget(in).(delivery.StoringTarget).IDStore()
	return (&delivery.Admission{Group: group, Shared: shared}).Ask(ctx, store)
}

func newGrouplessBed(t *testing.T) *targetBed {
	t.Parallel()
	return &targetBed{groupBed: &groupBed{t: t}, bank: newBank(t)}
}

func TestInboxAdmitsOneOfTheGroupsThatStartAtOnce(t *testing.T) {
	b := newGrouplessBed(t)
	in := b.open(b.bank.poolConfig())
	for range 10 {
		b.bank.exec("DELETE FROM seenlog_inbox WHERE id_sha256 LIKE 'group1:%'")
		answers := make([]error, 4)
		var asking sync.WaitGroup
		for i := range answers {
			asking.Go(func() { answers[i] = askAs(t.Context(), in, fmt.Sprint("group-", i%2), false) })
		}
		asking.Wait()
		admitted := 0
		if answers[0] != nil {
			admitted = 1
		}
		for i, err := range answers {
			if i%2 == admitted && err != nil || i%2 != admitted && !errors.Is(err, consumer.ErrOtherGroup) {
				t.Fatalf("two replicas each of two groups were told %v", answers)
			}
		}
	}
}

func TestInboxKeepsAScopeForAGroupAsLongAsItsIDs(t *testing.T) {
	b := newGrouplessBed(t)
	in := b.open(b.bank.poolConfig())
	in.Close()
	want := func(group string, shared bool, want error) {
		t.Helper()
		_, err := in.Purge(t.Context())
		expect.NoError(t, err)
		if err := askAs(t.Context(), in, group, shared); !errors.Is(err, want) {
			t.Fatalf("%.20s was told %v, want %v", group, err, want)
		}
	}
	b.bank.execGolden("version1_group.sql")
	want("payments", false, consumer.ErrOtherGroup)
	want("payments:eu", false, nil)

	long := strings.Repeat("é", 5000)
	want(long, true, nil)
	want(long, false, nil)
	want("payments:eu", false, consumer.ErrOtherGroup) // it was replaced

	b.bank.stand(365 * inboxDay) // through which the IDs are kept
	want("mailing", false, consumer.ErrOtherGroup)
	b.bank.keepRunning(6 * inboxDay)
	want("mailing", false, consumer.ErrOtherGroup)
	b.bank.keepRunning(2 * inboxDay)
	want("mailing", false, nil)
}
