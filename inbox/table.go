package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

const (
	defaultTable = "seenlog_inbox"

	// The table's comment gives the version of its format.
	versionPrefix = "seenlog inbox, version "
	version       = "1"

	// The key is the ID's hash, since an entry of a B-tree holds only about 2,700 bytes.
	ddl = `CREATE TABLE %[1]s (
    scope      text        NOT NULL,
    id_sha256  bytea       NOT NULL,
    id         bytea       NOT NULL,
    claimed_at timestamptz NOT NULL,
    PRIMARY KEY (scope, id_sha256)
);
CREATE INDEX ON %[1]s (scope, claimed_at);
COMMENT ON TABLE %[1]s IS '` + versionPrefix + version + `';
`
	wantColumns = "claimed_at timestamp with time zone, id bytea, id_sha256 bytea, scope text"
	wantKey     = "PRIMARY KEY (scope, id_sha256)"

	// Two sessions that create one table at once fail, even with IF NOT EXISTS. The key spells "seenlog".
	lockCreation = "SELECT pg_advisory_xact_lock(x'7365656e6c6f67'::bigint)"

	// parts are the table and its partitions. Bits 1, 2 and 4 of tgtype are FOR EACH ROW, BEFORE and INSERT.
	describeTable = `SELECT n.nspname::text, coalesce(obj_description(c.oid, 'pg_class'), ''),
		NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY (parts) AND relpersistence <> 'p'),
		EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (parts) AND tgtype & 7 = 7),
		coalesce((SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attname)
			FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), ''),
		coalesce((SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), 'no primary key')
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
		LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) AS parts) tree
		WHERE c.oid = to_regclass($1)`
)

// DDL returns the statements that create the table, for those who run their own migrations. Only
// Schema and Table matter to it.
func (c Config) DDL() string { return fmt.Sprintf(ddl, c.tableName()) }

func (c Config) tableName() string {
	table := quote(cmp.Or(c.Table, defaultTable))
	if c.Schema == "" {
		return table
	}
	return quote(c.Schema) + "." + table
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// findTable checks the table, having created it if need be.
func (in *Inbox[Tx]) findTable(ctx context.Context, tx Tx) error {
	if err := in.driver.Exec(ctx, tx, lockCreation); err != nil {
		return fmt.Errorf("wait for other replicas to open it: %w", err)
	}
	found, err := in.describe(ctx, tx)
	if errors.Is(err, sql.ErrNoRows) {
		if err := in.driver.Exec(ctx, tx, in.config.DDL()); err != nil {
			return fmt.Errorf("the table is missing and cannot be created; have Config.DDL run by a role that may: %w", err)
		}
		found, err = in.describe(ctx, tx)
	}
	if err != nil {
		return fmt.Errorf("look the table up: %w", err)
	}
	in.table = quote(found.schema) + "." + quote(in.config.Table)
	return found.check()
}

// description is what the catalog says of a table.
type description struct {
	schema, comment     string
	logged, intercepted bool
	columns, key        string
}

func (in *Inbox[Tx]) describe(ctx context.Context, tx Tx) (d description, err error) {
	err = in.driver.QueryRow(ctx, tx, describeTable, []any{in.config.tableName()},
		&d.schema, &d.comment, &d.logged, &d.intercepted, &d.columns, &d.key)
	return d, err
}

// check judges a table that has no version by its shape, since some migration tools drop comments.
func (d description) check() error {
	switch found, hasVersion := strings.CutPrefix(d.comment, versionPrefix); {
	case hasVersion && found != version:
		return fmt.Errorf("the table has version %.20q, and this seenlog knows only version %s; upgrade it", found, version)
	case d.columns != wantColumns || d.key != wantKey:
		return fmt.Errorf("the table is not an inbox: it has %.500q, not %q; name another table, or create it by Config.DDL",
			d.columns+", "+d.key, wantColumns+", "+wantKey)
	case !d.logged:
		return errors.New("the table is unlogged or temporary, so a crash would empty it; use ALTER TABLE ... SET LOGGED")
	case d.intercepted:
		return errors.New("the table has a BEFORE INSERT trigger, and a row that it diverts would pass for a duplicate; drop the trigger")
	}
	return nil
}
