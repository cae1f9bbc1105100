//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/inbox/pgxinbox"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

const poolerAdvice = "default_query_exec_mode=exec"

// behindPgBouncer returns the bank as seen through a pooler that keeps no prepared statements.
func (b bank) behindPgBouncer() *bank {
	server, err := suite.postgres()
	expect.NoError(b.t, err)
	pooler, err := server.StartPgBouncer(b.t.Context(), b.schema)
	expect.NoError(b.t, err)
	b.t.Cleanup(func() { expect.NoError(b.t, pooler.Close()) })
	b.url = pooler.URL
	return &b
}

func TestInboxBehindAPoolerNamesTheSettingWithWhichItWorks(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		pooled := inboxSetup{bank: s.behindPgBouncer(), opener: s.opener}
		var err error
		for range 2 { // the second replica meets the first one's statements
			if _, err = s.opener(pooled.bank, pooled.poolConfig(), inbox.Config{Scope: "booking"}); err != nil {
				break
			}
		}
		if !strings.Contains(fmt.Sprint(err), poolerAdvice) {
			t.Errorf("Open gave %v", err)
		}

		pooled.url += "&" + poolerAdvice
		for i := range 2 {
			in := pooled.open(inbox.Config{})
			wantCommitted(t, i == 0)(in.book("\x00\xff"))
			s.seedIDs("booking", fmt.Sprint(i), "8 days", 1500)
			_, err := in.purge(t.Context())
			expect.NoError(t, err)
			expect.Eventually(t, "the purge", func() bool { return s.number(countIDs) == 1 })
		}
		s.wantBookings("\x00\xff", 1)
	})
}

// wantStop sends one record, which must end the consumer and be left for the next.
func (b *targetBed) wantStop(builder *consumer.Builder, want string) {
	b.t.Helper()
	b.Write(b.source, recordtest.Event(0, "a"))
	if err := b.awaitEnd(builder); !errors.Is(err, consumer.ErrFatal) || !strings.Contains(err.Error(), want) {
		b.t.Errorf("it ended with %v", err)
	}
	b.bank.wantBookings("a", 0)
}

func TestInboxTargetStopsAtWhatNoWaitingMends(t *testing.T) {
	t.Parallel()
	t.Run("the table is gone", func(t *testing.T) {
		b := newTargetBed(t)
		in := b.open(b.bank.poolConfig())
		b.bank.exec("DROP TABLE seenlog_inbox")
		b.wantStop(b.builder().WithTarget(in.Target(bookValue)).WithCommitMode(consumer.CommitManual).WithConcurrency(4), "does not exist")
	})
	t.Run("the table goes after the group was admitted", func(t *testing.T) {
		b := newTargetBed(t)
		c := b.start(b.builder().WithTarget(b.booking()))
		b.Write(b.source, recordtest.Event(0, "a"))
		b.awaitCommit(1)
		b.bank.exec("DROP TABLE seenlog_inbox")
		b.Write(b.source, recordtest.Event(0, "b"))
		expect.Eventually(t, "the consumer to stop", func() bool { return c.Stats().State != consumer.StateRunning })
		if err := c.Wait(); !errors.Is(err, consumer.ErrFatal) || b.Committed(b.group, b.source, 0) != 1 {
			t.Errorf("it ended with %v", err)
		}
	})
	// The handler's statement is the one that fails, which is no more the record's fault.
	t.Run("a pooler lacks prepared statements", func(t *testing.T) {
		b := newTargetBed(t)
		pooled := b.bank.behindPgBouncer()
		_, err := b.bank.connect(pooled.poolConfig()).Exec(t.Context(), insertBooking, []byte("another client's"), 1)
		expect.NoError(t, err)
		pool := pooled.poolConfig()
		pool.MaxConns = 1
		b.wantStop(b.builder().WithTarget(b.open(pool).Target(bookValue)), poolerAdvice)
	})
	t.Run("observe mode", func(t *testing.T) {
		b := newTargetBed(t)
		repo, err := repository.Open(t.Context(), repository.Config{Brokers: brokers(t), Topic: topicName(t)})
		expect.NoError(t, err)
		t.Cleanup(func() { repo.Close() })
		target := b.open(b.bank.poolConfig()).Target(bookValue)
		b.wantStop(b.builder().WithTarget(target).WithRepository(repo).WithObserveMode(), "WithObserveMode")
	})
}

func TestInboxTargetDoesNotWaitForAClosedPool(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	db, pool := stdlib.OpenDB(*b.poolConfig().ConnConfig), b.connect(b.poolConfig())
	onSQL, err := inbox.Open(t.Context(), db, inbox.Config{Scope: "booking"})
	expect.NoError(t, err)
	onPgx, err := pgxinbox.Open(t.Context(), pool, inbox.Config{Scope: "booking"})
	expect.NoError(t, err)
	onSQL.Close()
	onPgx.Close()
	expect.NoError(t, db.Close())
	pool.Close()
	ctx := consumer.ContextWithRecord(t.Context(), consumer.NewRecord(recordtest.Event(0, "a"), consumer.RecordOptions{}))
	for _, target := range []consumer.Subscriber{idleTarget(onSQL), idleTarget(onPgx)} {
		if err := target.OnEvent(ctx, "", nil, nil); !errors.Is(err, consumer.ErrFatal) {
			t.Errorf("the target gave %v", err)
		}
	}
}

func idleTarget[Tx any](in *inbox.Inbox[Tx]) consumer.Subscriber {
	return in.Target(func(context.Context, Tx, string, any, map[string]string) error { return nil })
}

// One record loses its connection once, as in a restart of the database. The other does so every time.
func TestInboxTargetHoldsNoLostConnectionAgainstARecord(t *testing.T) {
	b := newTargetBed(t)
	var cut atomic.Bool
	target := b.open(b.bank.poolConfig()).Target(func(ctx context.Context, tx pgx.Tx, topic string, msg any, fields map[string]string) error {
		if consumer.RecordFrom(ctx).ID() == "poison" || !cut.Swap(true) {
			_, err := tx.Exec(ctx, "SELECT pg_terminate_backend(pg_backend_pid())")
			return fmt.Errorf("the cause is not wrapped: %v", err) //nolint:errorlint // as a careless handler does
		}
		return bookValue(ctx, tx, topic, msg, fields)
	})
	b.Write(b.source, recordtest.Events(0, "a", "poison")...)
	c := b.start(b.builder().WithTarget(target).WithDeadLetter(newTopic(t, 1, nil), 1))
	b.awaitCommit(2)
	b.bank.wantBookings("a", 1)
	if stats := c.Stats(); stats.Failures != 1 || stats.DeadLettered != 1 {
		t.Errorf("it counts %+v", stats)
	}
}
