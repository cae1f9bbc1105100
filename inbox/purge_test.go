package inbox

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// trickle is a database in which each purge finds one row, which has only just expired.
type trickle struct{ starts []time.Time }

func (*trickle) Begin(context.Context) (int, error)      { return 0, nil }
func (*trickle) Exec(context.Context, int, string) error { return nil }
func (*trickle) Commit(context.Context, int) error       { return nil }
func (*trickle) Rollback(context.Context, int) error     { return nil }

func (d *trickle) QueryRow(_ context.Context, _ int, query string, args []any, dest ...any) error {
	if !strings.Contains(query, "DELETE") {
		if now, ok := dest[0].(*time.Time); ok {
			*now = time.Now()
		}
		if announcements, ok := dest[len(dest)-1].(*string); ok {
			*announcements = "[]"
		}
		return nil
	}
	d.starts = append(d.starts, args[1].(time.Time))
	*dest[0].(*int), *dest[2].(*time.Time) = 1, args[2].(time.Time)
	return nil
}

func TestPurgesInTheBackgroundStartOverOnlyOnceADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		database := new(trickle)
		in := &Inbox[int]{driver: database, config: Config{Retention: time.Hour, Timeout: time.Second}}
		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Hour-time.Second)
		defer cancel()
		in.keepPurging(ctx)
		if len(database.starts) != 25*60 {
			t.Fatalf("%d purges in 25 hours", len(database.starts))
		}
		for minute, start := range database.starts {
			if start.IsZero() != (minute%(24*60) == 0) {
				t.Errorf("the purge of minute %d started at %v", minute, start)
			}
		}
	})
}
