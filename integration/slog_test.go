//go:build integration

package integration

import (
	"log/slog"
	"testing"

	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// The settings that need no database are tested in internal/logging.
func TestInboxLogsToSlog(t *testing.T) {
	forEachInbox(t, nil, func(t *testing.T, s inboxSetup) {
		logs := &recordtest.Log{}
		in := s.open(inbox.Config{Scope: "mail", Slog: slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelDebug}))})
		wantCommitted(t, true)(in.book("a"))
		wantCommitted(t, false)(in.book("a"))
		if n := logs.Count(`level=DEBUG msg="dropped a duplicate" scope=mail id=a`); n != 1 {
			t.Errorf("the drop was logged %d times", n)
		}
	})
}
