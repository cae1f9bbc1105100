package inbox

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/logging"
)

// Config describes an inbox. Only Scope is required.
type Config struct {
	// Scope names the logical consumer, in up to 255 bytes of text. Its replicas share a scope, and
	// no other scope sees their IDs, so one table serves many. A scope serves one consumer group.
	Scope string

	// Schema and Table name the table, exactly as the catalog spells them. By default it is
	// seenlog_inbox, wherever the search path leads.
	Schema, Table string

	// Retention is how long the scope's IDs are kept, on the database's clock. The default is 7 days,
	// and the least a minute. The longest among a scope's replicas applies, for that long after the last
	// of those has stopped. The ten longest stops, in which no replica reached the database, do not count.
	Retention time.Duration

	// Isolation is the level of the handler's transaction. The default is the database's.
	Isolation sql.IsolationLevel

	// Timeout bounds one run of the handler with its commit. PostgreSQL also ends a transaction that
	// is idle for so long, which frees the IDs of a frozen process. The wait for a connection and for
	// a rival is bounded by twice as much. The default is 30 s, and the range 100 ms to a day.
	Timeout time.Duration

	// Logger gets warnings about purges and outages, and a debug line for each duplicate. Without
	// it or Slog, warnings and errors go to slog.Default. zerolog.Nop silences them.
	Logger zerolog.Logger

	// Slog, if set, is used in place of Logger.
	Slog *slog.Logger
}

const (
	longestScope = 255
	longestName  = 63 // PostgreSQL would cut a longer one short, and two tables could become one
)

var isolationLevels = map[sql.IsolationLevel]string{
	sql.LevelReadCommitted:  "READ COMMITTED",
	sql.LevelRepeatableRead: "REPEATABLE READ",
	sql.LevelSerializable:   "SERIALIZABLE",
}

// settle returns the configuration with its defaults, or an error that names every fault.
func (c Config) settle() (Config, error) {
	c.Table = cmp.Or(c.Table, defaultTable)
	c.Retention = cmp.Or(c.Retention, 7*24*time.Hour)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.Logger = logging.Choose(c.Slog, c.Logger).With().Str("scope", c.Scope).Logger()

	var faults []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	const notText = "%s %.80q must be at most %d bytes of UTF-8, without NUL"
	require(c.Scope != "", "no Scope: name the logical consumer, since two that share a scope drop each other's events")
	require(isText(c.Scope, longestScope), notText, "Scope", c.Scope, longestScope)
	require(isText(c.Schema, longestName), notText, "Schema", c.Schema, longestName)
	require(isText(c.Table, longestName), notText, "Table", c.Table, longestName)
	require(c.Retention >= time.Minute, "Retention must be at least a minute, not %s", c.Retention)
	require(c.Timeout >= 100*time.Millisecond && c.Timeout <= 24*time.Hour, "Timeout must be from 100 ms to a day, not %s", c.Timeout)
	require(c.Isolation == sql.LevelDefault || isolationLevels[c.Isolation] != "",
		"Isolation must be Read Committed, Repeatable Read or Serializable, not %s", c.Isolation)
	return c, errors.Join(faults...)
}

func isText(s string, longest int) bool {
	return len(s) <= longest && utf8.ValidString(s) && !strings.ContainsRune(s, 0)
}
