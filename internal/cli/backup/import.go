package backup

import (
	"context"
	"errors"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/lines"
	"github.com/seenlog/seenlog/internal/window"
)

// Imported counts the lines of an import that hold an ID.
type Imported struct {
	Added   int64 // and acknowledged
	Present int64 // in the window already, and left as they are
	Expired int64
	// Evictions counts the IDs, imported or not, that the import pushed out of the window.
	Evictions int64
}

// Check reads the inputs as Import would, without Kafka, and counts their IDs.
func Check(ctx context.Context, inputs []lines.Input, scope string) (ids int64, err error) {
	err = eachEntry(ctx, inputs, scope, admitAll, func(e entry) error {
		if e.hasID() {
			ids++
		}
		return nil
	})
	return ids, err
}

func admitAll(entry) error { return nil }

func admitToRepository(e entry) error {
	if e.fingerprint != nil || e.isFromRelayExport() {
		return errors.New("this is from an exactly-once relay, and has only hashes of IDs, which a state topic cannot take; " +
			`to restore a relay, first run its "seenlog relay" command with --prepare, and import into its --topic`)
	}
	return nil
}

// Import adds the IDs that the window lacks, in their order. After a [*lines.Error],
// those before the fault are stored. cfg must say how to create a missing topic.
func Import(ctx context.Context, cfg Config, packed bool, inputs []lines.Input) (done Imported, err error) {
	// The first line comes before the topic, so that a relay's export creates no state topic under the relay's name.
	into := &importer{cfg: cfg, packed: packed}
	err = eachEntry(ctx, inputs, cfg.Scope, admitToRepository, func(e entry) error { return into.add(ctx, e) })
	if err == nil {
		err = into.open(ctx)
	}
	if into.out != nil {
		if mayFlush(err) {
			err = errors.Join(err, into.out.flush(ctx))
		}
		into.done.Added, into.done.Evictions = into.out.stored, into.window.Evictions-into.evictedBefore
	}
	if into.topic != nil {
		err = errors.Join(err, into.topic.Close())
	}
	return into.done, err
}

// mayFlush reports whether reading ended at the end of the input, or at a fault in it.
func mayFlush(err error) bool {
	_, bad := errors.AsType[*lines.Error](err)
	return bad || err == nil
}

// importer adds entries to a state topic.
type importer struct {
	cfg    Config
	packed bool
	done   Imported

	topic         *broadcast.Topic
	window        *replica
	out           *writer
	evictedBefore int64
	// checked is the last export whose retention the topic was found to have.
	checked *firstLine
}

// open does nothing the second time.
func (i *importer) open(ctx context.Context) (err error) {
	if i.topic != nil {
		return nil
	}
	if i.topic, err = broadcast.Connect(ctx, i.cfg.Topic); err != nil {
		return err
	}
	if i.window, err = replay(ctx, i.topic, i.cfg, time.Now()); err != nil {
		return err
	}
	i.evictedBefore = i.window.Evictions
	i.out, err = openWriter(ctx, i.topic, i.cfg.Topic.Timeout, i.window.hashPartitions, i.packed)
	return err
}

// openFor is open, for a topic that must remember an ID as long as the one that it was exported from.
func (i *importer) openFor(ctx context.Context, e entry) error {
	if e.export == nil || e.export == i.checked || i.cfg.TTL > 0 {
		return i.open(ctx)
	}
	i.checked = e.export
	i.cfg.Topic.Create = specFor(*i.cfg.Topic.Create, e)
	if err := i.open(ctx); err != nil {
		return err
	}
	return checkRetention(i.topic.Settings(), e.export, i.cfg.Topic.Create.Config)
}

func (i *importer) add(ctx context.Context, e entry) error {
	if !e.hasID() && e.export.RetentionMS == 0 {
		return nil // the age of the first ID has to tell
	}
	if err := i.openFor(ctx, e); err != nil || !e.hasID() {
		return err
	}
	key := i.window.hasher.Key(e.stored)
	if i.window.expired(e.added) {
		i.done.Expired++
		return nil
	}
	if _, present := i.window.Peek(key); present {
		i.done.Present++
		return nil
	}
	i.window.Put(key, window.Entry{})
	return i.out.add(ctx, e)
}

// eachEntry reads on a goroutine of its own, since a silent pipe must not keep it from ending with ctx.
func eachEntry(ctx context.Context, inputs []lines.Input, scope string, admit, take func(entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var fault error // set before entries is closed
	entries := make(chan entry, 16)
	go func() {
		defer close(entries)
		fault = readInputs(inputs, scope, admit, func(e entry) error {
			select {
			case entries <- e:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	for {
		select {
		case e, more := <-entries:
			if !more {
				return fault
			}
			if err := take(e); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
