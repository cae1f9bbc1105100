//go:build integration

package integration

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

func TestInboxOpensATableOfVersion1(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		s.execGolden("version1.sql")
		s.execGolden("version1_rows.sql")
		in := s.open(inbox.Config{})
		wantCommitted(t, false)(in.book("payment-1"))
		wantCommitted(t, false)(in.book("\x00\xff"))
		wantCommitted(t, true)(in.book("payment-2"))

		s.exec("COMMENT ON TABLE seenlog_inbox IS NULL") // as some migration tools leave it
		wantCommitted(t, false)(s.open(inbox.Config{}).book("payment-1"))
	})
}

func TestInboxWorksOnAPartitionedTable(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		s.exec(strings.Replace(inbox.Config{}.DDL(), "\n);", ") PARTITION BY LIST (scope);", 1) +
			"CREATE TABLE booking_ids PARTITION OF seenlog_inbox FOR VALUES IN ('booking')")
		bookThroughFault(s, inbox.Config{}, cutAfterCommit, 1, nil)
		wantCommitted(t, false)(s.open(inbox.Config{}).book(t.Name()))

		// The rows of another partition have the same places as those that are purged.
		s.exec("CREATE TABLE mailing_ids PARTITION OF seenlog_inbox FOR VALUES IN ('mailing')")
		s.seedIDs("mailing", "old-", "8 days", 50)
		s.seedIDs("booking", "old-", "8 days", 20)
		s.open(inbox.Config{})
		expect.Eventually(t, "the purge", func() bool { return s.number(countIDs) <= 51 })
		if left := s.number(countIDs); left != 51 {
			t.Errorf("%d IDs are left", left)
		}

		s.exec("ALTER TABLE booking_ids SET UNLOGGED")
		if _, err := s.opener(s.bank, s.poolConfig(), inbox.Config{Scope: "booking"}); !strings.Contains(fmt.Sprint(err), "unlogged") {
			t.Errorf("with an unlogged partition, Open gave %v", err)
		}
	})
}

func TestInboxRefusesATableThatItCannotTrust(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		const rekey = "ALTER TABLE seenlog_inbox DROP CONSTRAINT seenlog_inbox_pkey"
		s.exec("CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
		for change, want := range map[string]string{
			"COMMENT ON TABLE seenlog_inbox IS 'seenlog inbox, version 2'": `has version "2"`,
			"ALTER TABLE seenlog_inbox ALTER claimed_at TYPE timestamp":    "is not an inbox",
			"ALTER TABLE seenlog_inbox DROP id":                            "is not an inbox",
			"ALTER TABLE seenlog_inbox SET UNLOGGED":                       "a crash would empty it",

			rekey:                                   "no primary key",
			rekey + ", ADD PRIMARY KEY (id_sha256)": "is not an inbox",
			rekey + ", ADD PRIMARY KEY (scope, id_sha256) DEFERRABLE": "is not an inbox",

			"CREATE TRIGGER t BEFORE INSERT ON seenlog_inbox FOR EACH ROW EXECUTE FUNCTION swallow()": "would pass for a duplicate",
		} {
			s.exec("DROP TABLE IF EXISTS seenlog_inbox;" + inbox.Config{}.DDL() + change)
			if _, err := s.opener(s.bank, s.poolConfig(), inbox.Config{Scope: "booking"}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("after %s, Open gave %v", change, err)
			}
		}
	})
}

func TestInboxTableIsCreatedOnceUnderAnyName(t *testing.T) {
	forEachInbox(t, allIsolationLevels[2:], func(t *testing.T, s inboxSetup) {
		for _, config := range []inbox.Config{{Table: `In.box"; DROP TABLE ledger; -- $1 %s '`}, {Schema: s.schema, Table: strings.Repeat("é", 31)}} {
			config.Scope = "booking"
			var replicas sync.WaitGroup
			for range 6 {
				pool := s.poolConfig()
				pool.ConnConfig.RuntimeParams["default_transaction_isolation"] = s.isolation.String()
				replicas.Go(func() {
					in, err := s.opener(s.bank, pool, config)
					if err == nil {
						_, err = in.book(config.Table)
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			replicas.Wait()
			s.wantBookings(config.Table, 1)
			if n := s.number("SELECT count(*) FROM " + pgx.Identifier{s.schema, config.Table}.Sanitize() + " WHERE id <> ''"); n != 1 {
				t.Errorf("the table %q has %d rows", config.Table, n)
			}
		}
	})
}

func TestInboxNeedsOnlyTheDocumentedRights(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		role := s.schema
		s.exec(fmt.Sprintf("CREATE ROLE %[1]s; GRANT USAGE ON SCHEMA %[1]s TO %[1]s; GRANT INSERT ON ledger TO %[1]s", role))
		t.Cleanup(func() { s.exec("DROP OWNED BY " + role + "; DROP ROLE " + role) })
		pool := s.poolConfig()
		pool.ConnConfig.RuntimeParams["role"] = role
		if _, err := s.opener(s.bank, pool, inbox.Config{Scope: "booking"}); !strings.Contains(fmt.Sprint(err), "Config.DDL") {
			t.Errorf("without the table, Open gave %v", err)
		}

		s.exec(inbox.Config{}.DDL() + "GRANT SELECT, INSERT, UPDATE, DELETE ON seenlog_inbox TO " + role)
		in := s.openOn(pool, inbox.Config{})
		wantCommitted(t, true)(in.book("p"))
		_, err := in.purge(t.Context())
		expect.NoError(t, err)
	})
}
