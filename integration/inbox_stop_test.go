//go:build integration

package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

// stand lets time pass in which no replica runs, by moving every time in the table back.
func (b *bank) stand(d time.Duration) {
	b.t.Helper()
	b.exec(`UPDATE seenlog_inbox SET claimed_at = claimed_at - $1::bigint * interval '1 microsecond', id_sha256 = CASE
		WHEN id_sha256 LIKE 'stop1:%' THEN convert_to('stop1:' || encode(substr(id_sha256, 7), 'escape')::bigint - $1, 'UTF8')
		ELSE id_sha256 END`, d.Microseconds())
}

// keepRunning lets time pass in which a replica with the default retention runs.
func (b *bank) keepRunning(d time.Duration) {
	b.t.Helper()
	b.stand(d)
	b.markRunning("booking")
}

// markRunning says that a replica with the default retention has run until now.
func (b *bank) markRunning(scope string) {
	b.t.Helper()
	b.exec(`INSERT INTO seenlog_inbox VALUES ($1, 'retention1:604800', '', now() + interval '168 hours')
		ON CONFLICT (scope, id_sha256) DO UPDATE SET claimed_at = excluded.claimed_at`, scope)
}

// openQuiet returns an inbox that purges only when it is told to.
func (s inboxSetup) openQuiet(config inbox.Config) anyInbox {
	s.t.Helper()
	in := s.open(config)
	in.close()
	return in
}

func (s inboxSetup) wantAfterPurge(in anyInbox, ids int) {
	s.t.Helper()
	_, err := in.purge(s.t.Context())
	expect.NoError(s.t, err)
	expect.Eventually(s.t, "the purge", func() bool { return s.number(countIDs) <= ids })
	if left := s.number(countIDs); left != ids {
		s.t.Fatalf("%d IDs are left, want %d", left, ids)
	}
}

const inboxDay = 24 * time.Hour

func TestInboxDoesNotCountAStopTowardsTheRetention(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		wantCommitted(t, true)(s.openQuiet(inbox.Config{}).book("a"))
		s.seedIDs("booking", "young-", "6 days", 1)
		s.seedIDs("booking", "old-", "8 days", 1)
		s.stand(30 * inboxDay)
		s.openQuiet(inbox.Config{}) // a start that fails
		s.stand(30 * inboxDay)
		s.openQuiet(inbox.Config{})
		in := s.openQuiet(inbox.Config{}) // a replica that has seen no stop itself
		s.wantAfterPurge(in, 2)
		wantCommitted(t, false)(in.book("a"))
		s.wantBookings("a", 1)

		s.keepRunning(6 * inboxDay)
		s.wantAfterPurge(in, 1)
		s.keepRunning(2 * inboxDay)
		s.wantAfterPurge(in, 0)
		if rows := s.number("SELECT count(*) FROM seenlog_inbox"); rows != 1 {
			t.Errorf("%d rows are left, and not only the retention", rows)
		}
	})
}

func TestInboxKeepsTheIDsOfABackupThatIsRestoredUnderIt(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		in := s.openQuiet(inbox.Config{})
		wantCommitted(t, true)(in.book("a"))
		s.stand(30 * inboxDay)
		wantCommitted(t, true)(in.book("b"))
		s.wantAfterPurge(in, 2)
	})
}

func TestInboxFindsAStopOfTheSecondReleaseByItsIDs(t *testing.T) {
	forEachInbox(t, nil, func(_ *testing.T, s inboxSetup) {
		s.exec(inbox.Config{}.DDL())
		s.seedIDs("booking", "last-", "30 days", 1)
		s.seedIDs("booking", "young-", "36 days", 1)
		s.seedIDs("booking", "old-", "38 days", 1)
		s.wantAfterPurge(s.openQuiet(inbox.Config{}), 2)
	})
}

func TestInboxKeepsTheLongestRetentionThroughAStop(t *testing.T) {
	forEachInbox(t, nil, func(_ *testing.T, s inboxSetup) {
		s.openQuiet(inbox.Config{Retention: 30 * inboxDay})
		s.seedIDs("booking", "young-", "29 days", 1)
		s.stand(60 * inboxDay)
		s.wantAfterPurge(s.openQuiet(inbox.Config{}), 1)
	})
}

func TestInboxStaysBoundedForAJobThatRunsBrieflyEachDay(t *testing.T) {
	t.Parallel()
	s := inboxSetup{bank: newBank(t), opener: openOnPgx}
	in := s.openQuiet(inbox.Config{})
	for day := range 25 {
		s.wantAfterPurge(in, min(day, 16)) // 7 days and 10 stops, of which the first day has just run out
		wantCommitted(t, true)(in.book(fmt.Sprint(day)))
		s.stand(inboxDay + time.Minute)
	}
	if rows := s.number("SELECT count(*) FROM seenlog_inbox WHERE id = ''"); rows > 18 {
		t.Errorf("%d announcements are left", rows)
	}
}

func TestInboxReadsAStopOfVersion1(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		in := s.openQuiet(inbox.Config{})
		s.execGolden("version1_stop.sql")
		s.exec(`INSERT INTO seenlog_inbox VALUES
			('booking', sha256('young'), 'young', '2026-02-22 10:30Z'), ('booking', sha256('old'), 'old', '2026-02-22 09:30Z')`)
		s.wantAfterPurge(in, 1)
		wantCommitted(t, false)(in.book("young"))
	})
}
