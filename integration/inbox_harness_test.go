//go:build integration

package integration

import (
	"cmp"
	"context"
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/inbox/pgxinbox"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

// The ledger has no unique key, so nothing but the inbox keeps a booking single.
const (
	createLedger  = "CREATE TABLE ledger (id bytea NOT NULL, amount bigint NOT NULL, replica text DEFAULT current_setting('application_name'))"
	insertBooking = "INSERT INTO ledger (id, amount) VALUES ($1, $2)"
	countIDs      = "SELECT count(*) FROM seenlog_inbox WHERE id <> ''"
)

// bank is a schema of one test's own, with a ledger.
type bank struct {
	t           *testing.T
	url, schema string
	pool        *pgxpool.Pool // for the test's own statements
}

func newBank(t *testing.T) *bank {
	t.Helper()
	server, err := suite.postgres()
	expect.NoError(t, err)
	b := &bank{t: t, url: server.URL, schema: "test_" + strings.ReplaceAll(uuid.NewString(), "-", "")}
	b.pool = b.connect(b.poolConfig())
	b.exec("CREATE SCHEMA " + b.schema + ";" + createLedger)
	t.Cleanup(func() { b.exec("DROP SCHEMA " + b.schema + " CASCADE") })
	return b
}

// in returns the bank for use in a subtest.
func (b bank) in(t *testing.T) *bank {
	b.t = t
	return &b
}

func bankPoolConfig(url, schema, application string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err == nil {
		config.MaxConns = 32
		config.ConnConfig.RuntimeParams["search_path"] = schema
		config.ConnConfig.RuntimeParams["application_name"] = application
	}
	return config, err
}

func (b *bank) poolConfig() *pgxpool.Config {
	config, err := bankPoolConfig(b.url, b.schema, b.schema)
	expect.NoError(b.t, err)
	return config
}

func (b *bank) connect(config *pgxpool.Config) *pgxpool.Pool {
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	expect.NoError(b.t, err)
	b.t.Cleanup(pool.Close)
	return pool
}

func (b *bank) exec(statement string, args ...any) {
	b.t.Helper()
	_, err := b.pool.Exec(context.Background(), statement, args...)
	expect.NoError(b.t, err)
}

// execGolden runs one of the inbox's golden files.
func (b *bank) execGolden(name string) {
	b.t.Helper()
	golden, err := os.ReadFile("../inbox/testdata/" + name)
	expect.NoError(b.t, err)
	b.exec(string(golden))
}

func (b *bank) number(query string, args ...any) (n int) {
	b.t.Helper()
	expect.NoError(b.t, b.pool.QueryRow(context.Background(), query, args...).Scan(&n))
	return n
}

func (b *bank) wantBookings(id string, want int) {
	b.t.Helper()
	if got := b.number("SELECT count(*) FROM ledger WHERE id = $1", []byte(id)); got != want {
		b.t.Errorf("%.40q is booked %d times, want %d", id, got, want)
	}
}

// awaitBlocked waits until a replica's statement waits for another transaction.
func (b *bank) awaitBlocked() {
	b.t.Helper()
	expect.Eventually(b.t, "a statement to block", func() bool {
		return b.number("SELECT count(*) FROM pg_stat_activity WHERE application_name = $1 AND wait_event = 'transactionid'", b.schema) > 0
	})
}

// anyTx is a handler's transaction, of either driver.
type anyTx struct {
	exec             func(statement string, args ...any) error
	commit, rollback func() error
}

func (tx anyTx) book(id string) error { return tx.exec(insertBooking, []byte(id), 1) }

// anyInbox is an inbox on a pool of its own, of either driver.
type anyInbox struct {
	do       func(id string, handle func(anyTx) error) (bool, error)
	doWithin func(ctx context.Context, id string, handle func(anyTx) error) (bool, error)
	purge    func(context.Context) (int, error)
	close    func()
}

// book books an ID unless it is a duplicate.
func (in anyInbox) book(id string) (bool, error) {
	return in.do(id, func(tx anyTx) error { return tx.book(id) })
}

type inboxOpener func(*bank, *pgxpool.Config, inbox.Config) (anyInbox, error)

var inboxOpeners = map[string]inboxOpener{"sql": openOnSQL, "pgx": openOnPgx}

func openOnSQL(b *bank, pool *pgxpool.Config, config inbox.Config) (anyInbox, error) {
	db := stdlib.OpenDB(*pool.ConnConfig)
	b.t.Cleanup(func() { db.Close() })
	in, err := inbox.Open(b.t.Context(), db, config)
	return wrapInbox(b.t, in, err, func(ctx context.Context, tx *sql.Tx) anyTx {
		return anyTx{commit: tx.Commit, rollback: tx.Rollback, exec: func(statement string, args ...any) error {
			_, err := tx.ExecContext(ctx, statement, args...)
			return err
		}}
	})
}

func openOnPgx(b *bank, pool *pgxpool.Config, config inbox.Config) (anyInbox, error) {
	in, err := pgxinbox.Open(b.t.Context(), b.connect(pool), config)
	return wrapInbox(b.t, in, err, func(ctx context.Context, tx pgx.Tx) anyTx {
		return anyTx{
			commit:   func() error { return tx.Commit(ctx) },
			rollback: func() error { return tx.Rollback(ctx) },
			exec: func(statement string, args ...any) error {
				_, err := tx.Exec(ctx, statement, args...)
				return err
			},
		}
	})
}

func wrapInbox[Tx any](t *testing.T, in *inbox.Inbox[Tx], err error, wrap func(context.Context, Tx) anyTx) (anyInbox, error) {
	if err != nil {
		return anyInbox{}, err
	}
	t.Cleanup(in.Close)
	doWithin := func(ctx context.Context, id string, handle func(anyTx) error) (bool, error) {
		return in.Do(ctx, id, func(ctx context.Context, tx Tx) error { return handle(wrap(ctx, tx)) })
	}
	do := func(id string, handle func(anyTx) error) (bool, error) { return doWithin(t.Context(), id, handle) }
	return anyInbox{do: do, doWithin: doWithin, purge: in.Purge, close: in.Close}, nil
}

// inboxSetup is a bank with one driver and one isolation level.
type inboxSetup struct {
	*bank
	opener    inboxOpener
	isolation sql.IsolationLevel
}

func (s inboxSetup) open(config inbox.Config) anyInbox {
	s.t.Helper()
	return s.openOn(s.poolConfig(), config)
}

func (s inboxSetup) openOn(pool *pgxpool.Config, config inbox.Config) anyInbox {
	s.t.Helper()
	config.Scope, config.Isolation = cmp.Or(config.Scope, "booking"), s.isolation
	in, err := s.opener(s.bank, pool, config)
	expect.NoError(s.t, err)
	return in
}

func (s inboxSetup) run(name string, test func(*testing.T, inboxSetup)) {
	s.t.Run(name, func(t *testing.T) { test(t, inboxSetup{s.in(t), s.opener, s.isolation}) })
}

var allIsolationLevels = []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}

// forEachInbox runs a test on both drivers, at each of the levels or at the default.
func forEachInbox(t *testing.T, levels []sql.IsolationLevel, test func(*testing.T, inboxSetup)) {
	t.Parallel()
	if levels == nil {
		levels = []sql.IsolationLevel{sql.LevelDefault}
	}
	for name, opener := range inboxOpeners {
		for _, level := range levels {
			t.Run(name+" "+level.String(), func(t *testing.T) {
				t.Parallel()
				test(t, inboxSetup{newBank(t), opener, level})
			})
		}
	}
}

// wantCommitted returns a check of Do's results.
func wantCommitted(t *testing.T, want bool) func(bool, error) {
	return func(got bool, err error) {
		t.Helper()
		if got != want || err != nil {
			t.Errorf("Do gave %t and %v, want %t", got, err, want)
		}
	}
}
