//go:build integration

package integration

import (
	"errors"
	"sync"
	"testing"

	"github.com/seenlog/seenlog/inbox"
)

// bookThroughFault books an ID through a link that spoils its commit, while meanwhile runs. The one
// call must settle what became of it.
func bookThroughFault(s inboxSetup, config inbox.Config, fault linkFault, wantRuns int, meanwhile func(*postgresLink)) {
	id, pool := s.t.Name(), s.poolConfig()
	link := newPostgresLink(s.t, pool, id, fault)
	in, runs := s.openOn(pool, config), 0
	var call sync.WaitGroup
	call.Go(func() {
		wantCommitted(s.t, true)(in.do(id, func(tx anyTx) error { runs++; return tx.book(id) }))
	})
	if meanwhile != nil {
		meanwhile(link)
	}
	call.Wait()
	link.wantStruck()
	if runs != wantRuns {
		s.t.Errorf("the handler ran %d times, want %d", runs, wantRuns)
	}
	s.wantBookings(id, 1)
}

func TestInboxSettlesAnUnansweredCommit(t *testing.T) {
	forEachInbox(t, allIsolationLevels, func(_ *testing.T, s inboxSetup) {
		s.run("it never arrived", func(_ *testing.T, s inboxSetup) {
			bookThroughFault(s, inbox.Config{}, cutBeforeCommit, 2, nil)
		})
		s.run("it arrived", func(_ *testing.T, s inboxSetup) {
			bookThroughFault(s, inbox.Config{}, cutAfterCommit, 1, nil)
		})
		s.run("it arrives after the next try began", func(_ *testing.T, s inboxSetup) {
			bookThroughFault(s, inbox.Config{}, delayCommit, 1, func(link *postgresLink) {
				s.awaitBlocked()
				close(link.release)
			})
		})
		s.run("it never arrived, and a rival's did", func(t *testing.T, s inboxSetup) {
			pool, rival := s.poolConfig(), s.open(inbox.Config{})
			link := newPostgresLink(t, pool, "contested", cutServerFirst)
			end := holdID(s.openOn(pool, inbox.Config{}), "contested")
			var holder sync.WaitGroup
			holder.Go(func() { wantCommitted(t, false)(end(nil)) })
			wantCommitted(t, true)(rival.book("contested"))
			close(link.release)
			holder.Wait()
			link.wantStruck()
			s.wantBookings("contested", 1)
		})
	})
}

func TestInboxOutwaitsItsOwnHalfOpenTransaction(t *testing.T) {
	forEachInbox(t, nil, func(_ *testing.T, s inboxSetup) {
		bookThroughFault(s, inbox.Config{Timeout: shortInboxTimeout}, hideCommit, 2, nil)
	})
}

func TestInboxSaysWhenACommitCannotBeSettled(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		pool := s.poolConfig()
		link := newPostgresLink(t, pool, "in doubt", cutForGood)
		in := s.openOn(pool, inbox.Config{})
		if committed, err := in.book("in doubt"); committed || !errors.Is(err, inbox.ErrUnknownOutcome) {
			t.Errorf("Do gave %t and %v", committed, err)
		}
		link.down.Store(false)
		wantCommitted(t, false)(in.book("in doubt"))
		s.wantBookings("in doubt", 1)
	})
}
