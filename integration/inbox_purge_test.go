//go:build integration

package integration

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

// seedIDs adds IDs of about one age, a microsecond apart.
func (b *bank) seedIDs(scope, prefix, age string, count int) {
	b.t.Helper()
	b.exec(`INSERT INTO seenlog_inbox SELECT $1, sha256(id), id, now() - $3::text::interval + n * interval '1 microsecond'
		FROM (SELECT n, convert_to($2::text || n, 'UTF8') AS id FROM generate_series(1, $4) n) ids`, scope, prefix, age, count)
}

func TestInboxPurgesOldIDsInBatches(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		s.exec(inbox.Config{}.DDL() + `CREATE TABLE batches (size int);
			CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO batches SELECT count(*) FROM gone; RETURN NULL; END';
			CREATE TRIGGER note AFTER DELETE ON seenlog_inbox REFERENCING OLD TABLE AS gone EXECUTE FUNCTION note()`)
		left := func() int { return s.number(countIDs) }
		s.seedIDs("booking", "old-", "169 hours", 4500)
		s.seedIDs("booking", "young-", "167 hours", 10)
		s.seedIDs("mailing", "old-", "169 hours", 10)
		s.markRunning("booking")
		s.seedIDs("mailing", "last-", "0", 1)

		var in anyInbox
		for range 3 {
			in = s.open(inbox.Config{})
		}
		expect.Eventually(t, "the replicas to purge by themselves", func() bool { return left() <= 21 })
		if largest := s.number("SELECT max(size) FROM batches"); left() != 21 || largest != 1000 {
			t.Errorf("%d IDs are left, and the largest batch had %d", left(), largest)
		}
		wantCommitted(t, true)(in.book("old-1"))
		wantCommitted(t, false)(in.book("young-1"))

		in = s.open(inbox.Config{Scope: "mailing", Retention: time.Hour})
		expect.Eventually(t, "the other scope to be purged", func() bool { return left() == 12 })
		s.seedIDs("mailing", "older-", "61 minutes", 1500)
		s.seedIDs("mailing", "newer-", "50 minutes", 1)
		if purged, err := in.purge(t.Context()); purged != 1500 || err != nil || left() != 13 {
			t.Errorf("Purge gave %d and %v, and left %d", purged, err, left())
		}
	})
}

// The snapshot keeps every deleted row in the indexes, where a purge that starts over would meet it again.
func TestInboxPurgeIsLinearBesideALongSnapshot(t *testing.T) {
	t.Parallel()
	const rows = 30_000
	for name, c := range map[string]struct {
		opener inboxOpener
		apart  string
		then   string
	}{
		"no statistics":       {openOnPgx, "1 ms", "SELECT"},
		"fresh statistics":    {openOnSQL, "1 ms", "ANALYZE seenlog_inbox"},
		"rows of one instant": {openOnPgx, "0 ms", "SELECT"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := inboxSetup{bank: newBank(t), opener: c.opener}
			s.exec(inbox.Config{}.DDL() + "ALTER TABLE seenlog_inbox SET (autovacuum_enabled = off)")
			s.exec(`INSERT INTO seenlog_inbox SELECT 'booking', sha256(int4send(n)), int4send(n), now() - interval '8 days' + n * $2::text::interval
				FROM generate_series(1, $1) n`, rows, c.apart)
			s.markRunning("booking")
			s.exec(c.then)
			snapshot, err := s.pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
			expect.NoError(t, err)
			defer func() { expect.NoError(t, snapshot.Rollback(t.Context())) }()
			_, err = snapshot.Exec(t.Context(), "SELECT 1")
			expect.NoError(t, err)

			pool, purger := s.poolConfig(), s.schema+"_purger"
			pool.ConnConfig.RuntimeParams["application_name"] = purger
			in := s.openOn(pool, inbox.Config{})
			const ofTheTable = " WHERE relid = 'seenlog_inbox'::regclass"
			expect.Eventually(t, "the purge", func() bool { return s.number(countIDs) == 0 }) // which reads no index
			in.close()
			// A session reports its counts when it ends.
			s.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1", purger)
			expect.Eventually(t, "its sessions to end", func() bool {
				return s.number("SELECT count(*) FROM pg_stat_activity WHERE application_name = $1", purger) == 0 &&
					s.number("SELECT n_tup_del FROM pg_stat_user_tables"+ofTheTable) >= rows
			})
			read := s.number("SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes" + ofTheTable)
			t.Logf("%d index entries were read for %d rows", read, rows)
			if read < rows || read > 3*rows {
				t.Errorf("%d index entries were read for %d rows", read, rows)
			}
		})
	}
}

func TestInboxKeepsIDsForTheLongestRetentionOfItsReplicas(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		s.open(inbox.Config{Retention: 30 * 24 * time.Hour}).close()
		s.open(inbox.Config{Scope: "mailing", Retention: 90 * 24 * time.Hour})
		s.seedIDs("booking", "young-", "29 days", 1)
		s.seedIDs("booking", "old-", "31 days", 1)
		in := s.openQuiet(inbox.Config{})
		s.wantAfterPurge(in, 1)
		wantCommitted(t, false)(in.book("young-1"))

		s.exec("DELETE FROM seenlog_inbox WHERE scope = 'booking' AND id_sha256 LIKE 'retention1:%'")
		s.execGolden("version1_retention.sql")
		s.wantAfterPurge(in, 1)

		s.exec("UPDATE seenlog_inbox SET claimed_at = now() WHERE id_sha256 = 'retention1:2592000'") // 30 days on
		s.wantAfterPurge(in, 0)
	})
}
