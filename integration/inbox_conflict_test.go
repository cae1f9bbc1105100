//go:build integration

package integration

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/seenlog/seenlog/inbox"
)

// collide runs two handlers with IDs of their own. Each runs its first statement, and its second
// once the other has too. It returns how often they ran.
func collide(s inboxSetup, statements [2][2]string) int {
	s.exec("CREATE TABLE accounts AS SELECT n, 0 AS balance FROM generate_series(1, 2) n")
	pool := s.poolConfig()
	pool.ConnConfig.RuntimeParams["deadlock_timeout"] = "50ms"
	in := s.openOn(pool, inbox.Config{})

	var runs atomic.Int32
	var halfway, handlers sync.WaitGroup
	halfway.Add(2)
	for i, own := range statements {
		id, arrive := fmt.Sprint("transfer-", i), sync.OnceFunc(halfway.Done)
		handlers.Go(func() {
			defer arrive()
			wantCommitted(s.t, true)(in.do(id, func(tx anyTx) error {
				runs.Add(1)
				err := cmp.Or(tx.book(id), tx.exec(own[0]))
				arrive()
				halfway.Wait()
				if err = cmp.Or(err, tx.exec(own[1])); err != nil {
					return fmt.Errorf("transfer: %w", err)
				}
				return nil
			}))

		})
	}
	handlers.Wait()
	s.wantBookings("transfer-0", 1)
	s.wantBookings("transfer-1", 1)
	return int(runs.Load())
}

const (
	readAccounts = "SELECT sum(balance) FROM accounts"
	creditFirst  = "UPDATE accounts SET balance = balance + 1 WHERE n = 1"
	creditSecond = "UPDATE accounts SET balance = balance + 1 WHERE n = 2"
)

func TestInboxTriesAgainAfterAConflict(t *testing.T) {
	for _, c := range []struct {
		name       string
		levels     []sql.IsolationLevel
		statements [2][2]string
		total      int
	}{
		{"deadlock", allIsolationLevels, [2][2]string{{creditFirst, creditSecond}, {creditSecond, creditFirst}}, 4},
		{"concurrent update", allIsolationLevels[1:], [2][2]string{{readAccounts, creditFirst}, {readAccounts, creditFirst}}, 2},
		{"write skew", allIsolationLevels[2:], [2][2]string{{readAccounts, creditFirst}, {readAccounts, creditSecond}}, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			forEachInbox(t, c.levels, func(t *testing.T, s inboxSetup) {
				if runs, total := collide(s, c.statements), s.number(readAccounts); runs < 3 || total != c.total {
					t.Errorf("the handlers ran %d times, and the accounts hold %d", runs, total)
				}
			})
		})
	}
}

// A deferred trigger makes the commit itself fail, for as long as the amount is 0.
func TestInboxGivesUpAfterTenConflicts(t *testing.T) {
	t.Parallel()
	s := inboxSetup{bank: newBank(t), opener: openOnSQL}
	s.exec(`CREATE FUNCTION conflict() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE serialization_failure; END';
		CREATE CONSTRAINT TRIGGER conflict AFTER INSERT ON ledger INITIALLY DEFERRED
		FOR EACH ROW WHEN (NEW.amount = 0) EXECUTE FUNCTION conflict()`)
	in, runs := s.open(inbox.Config{}), 0
	_, err := in.do("p", func(tx anyTx) error {
		runs++
		return tx.exec(insertBooking, []byte("p"), 0)
	})
	if cause, ok := errors.AsType[*pgconn.PgError](err); runs != 10 || !ok || cause.Code != "40001" || errors.Is(err, inbox.ErrUnknownOutcome) {
		t.Errorf("%d runs ended with %v", runs, err)
	}
	wantCommitted(t, true)(in.book("p"))
	s.wantBookings("p", 1)
}
