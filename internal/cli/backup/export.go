package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/internal/record"
)

// Exported is what an export wrote, and what it left out.
type Exported struct {
	IDs        int64
	Evicted    bool  // older IDs did not fit the capacity
	Expired    bool  // some adds were older than the TTL
	Unreadable int64 // records
	// Uncommitted counts the IDs of a relay whose first copies may not be in its target.
	Uncommitted int64
}

// Export writes the window as it is at the start, oldest ID first. It reads the topic once to
// learn which adds stand, and again to write them, so that it holds neither IDs nor results.
func Export(ctx context.Context, cfg Config, out io.Writer) (done Exported, err error) {
	err = inspect.WithTopic(ctx, cfg.Topic, func(topic *broadcast.Topic) error {
		now := time.Now()
		r, err := replay(ctx, topic, cfg, now)
		if err != nil {
			return err
		}
		done.Evicted, done.Expired, done.Unreadable = r.Evictions > 0, r.anyExpired, r.unreadable

		file := newEncoder(out)
		first := firstLine{Version: repositoryVersion, Topic: topic.Name(), Exported: now, RetentionMS: retentionToState(topic.Settings(), cfg.TTL)}
		if err := file.begin(first); err != nil {
			return err
		}
		err = r.read(ctx, topic, r.oldest(), func(rec *broadcast.Record) error {
			for _, e := range r.takeStanding(rec) {
				if scope, _, _ := record.Unscoped(e.stored); cfg.Scope == "" || scope == cfg.Scope {
					if err := file.write(e); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		if r.Len() > 0 {
			return fmt.Errorf("%d IDs left the topic during the export, by compaction or retention; run it again", r.Len())
		}
		done.IDs = file.ids
		return file.end()
	})
	return done, err
}

// oldest returns, by partition, the offset of the first add that stands.
func (r *replica) oldest() []int64 {
	offsets := slices.Clone(r.ends)
	for key := range r.Keys {
		place, _ := r.Peek(key)
		offsets[place.Partition] = min(offsets[place.Partition], int64(place.Added))
	}
	return offsets
}

// takeStanding takes the IDs whose last add is this record out of the window.
func (r *replica) takeStanding(rec *broadcast.Record) (standing []entry) {
	if rec.Action != broadcast.Add && rec.Action != broadcast.Start {
		return nil
	}
	for i, id := range slices.Backward(rec.IDs) { // the last decides within a record too
		key := r.hasher.Key(id)
		if place, found := r.Peek(key); found && place == placeOf(rec) {
			r.Remove(key)
			e := entry{stored: id, added: rec.Time, started: rec.Action == broadcast.Start}
			if attachment := rec.Attachment(i); attachment != nil {
				e.attachment = *attachment
				e.attachment.ClaimEnd = 0 // an offset means nothing in another topic
			}
			standing = append(standing, e)
		}
	}
	slices.Reverse(standing)
	return standing
}

// encoder writes one export.
type encoder struct {
	buffer *bufio.Writer
	json   *json.Encoder
	ids    int64
}

func newEncoder(out io.Writer) *encoder {
	e := &encoder{buffer: bufio.NewWriterSize(out, 64<<10)}
	e.json = json.NewEncoder(e.buffer)
	e.json.SetEscapeHTML(false)
	return e
}

func (e *encoder) begin(first firstLine) error {
	first.Exported = first.Exported.UTC().Truncate(time.Millisecond)
	return e.json.Encode(first)
}

func (e *encoder) write(id entry) error {
	e.ids++
	return e.json.Encode(lineOf(id))
}

func (e *encoder) end() error {
	if err := e.json.Encode(lastLine{e.ids}); err != nil {
		return err
	}
	return e.buffer.Flush()
}
