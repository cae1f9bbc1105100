package inbox

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Replicas tell each other things in rows of their scope, so that they need no other table and no other
// right. Such a row has an empty id. In place of a hash, its key is a prefix, which ends in the format's
// version and a colon, and a value. Every release purges it by its claimed_at, like an ID.
const (
	// A semicolon is the byte after a colon.
	ofOneKind = `scope = $1 AND id_sha256 >= convert_to($2::text || ':', 'UTF8') AND id_sha256 < convert_to($2::text || ';', 'UTF8') AND id = ''`

	selectAnnouncements = `SELECT now(), coalesce(json_agg(json_build_object(
		'key', encode(id_sha256, 'base64'), 'micros', (extract(epoch FROM claimed_at) * 1000000)::bigint)), '[]')::text
		FROM %s WHERE ` + ofOneKind
	deleteAnnouncements = `WITH deleted AS (DELETE FROM %s WHERE ` + ofOneKind + ` RETURNING 1) SELECT count(*) FROM deleted`
	upsertAnnouncement  = `INSERT INTO %s AS known (scope, id_sha256, id, claimed_at) VALUES ($1, $2, '', $3)
		ON CONFLICT (scope, id_sha256) DO UPDATE SET claimed_at = greatest(known.claimed_at, excluded.claimed_at) RETURNING 1`

	// A standby that has any later ID has the announcement too.
	withoutStandby = "SET LOCAL synchronous_commit = local;"
)

// announcement is a row's value, and its claimed_at.
type announcement struct {
	value string
	at    time.Time
}

// announcements returns the scope's rows of one kind, and the database's time.
func (in *Inbox[Tx]) announcements(ctx context.Context, tx Tx, kind string) (found []announcement, now time.Time, err error) {
	var encoded string // since a Driver reads only one row
	err = in.driver.QueryRow(ctx, tx, fmt.Sprintf(selectAnnouncements, in.table), []any{in.config.Scope, kind}, &now, &encoded)
	if err != nil {
		return nil, now, err
	}
	var rows []struct {
		Key    []byte `json:"key"`
		Micros int64  `json:"micros"`
	}
	if err := json.Unmarshal([]byte(encoded), &rows); err != nil {
		return nil, now, err
	}
	for _, row := range rows {
		found = append(found, announcement{strings.TrimPrefix(string(row.Key), kind+":"), time.UnixMicro(row.Micros)})
	}
	return found, now, nil
}

// announce writes a row, or moves its time forward.
func (in *Inbox[Tx]) announce(ctx context.Context, tx Tx, kind string, a announcement) error {
	args := []any{in.config.Scope, []byte(kind + ":" + a.value), a.at}
	return in.driver.QueryRow(ctx, tx, fmt.Sprintf(upsertAnnouncement, in.table), args, new(int))
}

// withdraw deletes the scope's rows of one kind.
func (in *Inbox[Tx]) withdraw(ctx context.Context, tx Tx, kind string) error {
	return in.driver.QueryRow(ctx, tx, fmt.Sprintf(deleteAnnouncements, in.table), []any{in.config.Scope, kind}, new(int))
}
