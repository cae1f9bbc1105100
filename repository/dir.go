package repository

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/store"
	"github.com/seenlog/seenlog/internal/window"
)

const (
	// forever stands for the lifetime of IDs that neither a TTL nor the topic's retention ends.
	forever        = 100 * 365 * 24 * time.Hour
	expiryInterval = time.Second
)

// stateDir is the window on disk. One shard holds the IDs of all partitions, so a lookup needs no home partition.
//
// Only the goroutine that applies records writes to it, after it has dropped the replica's lock.
// It takes saving before it does, and a reader waits for that lock, so the disk has all that
// was applied before the reader's watch began.
type stateDir struct {
	store *store.Store
	// damage is signalled by a call that has met some.
	damage chan struct{}

	saving sync.RWMutex
	shard  *store.Shard
	// behind says why the shard lacks changes that were applied, until the next replay.
	behind error

	// The writer reuses these.
	batch store.Batch
	value []byte
	spent []protocol.Change
}

// openDir locks the directory, and returns the hasher by which it holds its IDs.
func openDir(cfg Config) (*stateDir, window.Hasher, error) {
	opened, err := store.Open(store.Config{
		Dir: cfg.Dir, Tag: "state topic " + cfg.Topic, TTL: cmp.Or(cfg.TTL, forever), Logger: cfg.Logger, FS: cfg.fs,
	})
	if err != nil {
		return nil, window.Hasher{}, err
	}
	d := &stateDir{store: opened, damage: make(chan struct{}, 1)}
	var saved protocol.Checkpoint
	if d.shard, err = opened.Shard(0); err == nil {
		err = d.shard.State(&saved)
	}
	if err != nil {
		return nil, window.Hasher{}, errors.Join(fmt.Errorf("state directory %q: %w", cfg.Dir, err), opened.Close())
	}
	var seed [window.SeedSize]byte
	if copy(seed[:], saved.Seed) < len(seed) {
		rand.Read(seed[:])
	}
	return d, window.SeededHasher(seed), nil
}

func (d *stateDir) close() error {
	if d == nil {
		return nil
	}
	return d.store.Close()
}

// current returns the shard once it has all the changes that the core has handed out.
func (d *stateDir) current() (*store.Shard, error) {
	d.saving.RLock()
	defer d.saving.RUnlock()
	return d.shard, d.behind
}

// fault returns why the directory takes no more IDs, or nil.
func (d *stateDir) fault() error {
	shard, err := d.current()
	return cmp.Or(err, shard.Err())
}

// reopen drops a shard that has failed, with what it could not save, and opens its files again.
func (d *stateDir) reopen(now time.Time) error {
	failure := d.fault()
	if failure == nil {
		return nil
	}
	_ = d.shard.Close() // its error is that failure
	shard, err := d.store.Shard(0)
	if err != nil {
		return err
	}
	d.saving.Lock()
	d.shard, d.behind = shard, nil
	d.saving.Unlock()
	if errors.Is(failure, ErrDiskFull) { // nothing else would make room
		return shard.Expire(now)
	}
	return nil
}

// write takes the changes to the shard. The caller holds saving.
func (d *stateDir) write(changes protocol.Changes) error {
	d.spent = changes.IDs
	if changes.Emptied && d.behind == nil {
		d.behind = d.shard.Reset()
	}
	d.batch.Reset()
	d.batch.State = changes.Checkpoint
	for i := range changes.IDs {
		change := &changes.IDs[i]
		if change.Removed {
			d.batch.Remove(change.Key.Bytes())
			continue
		}
		d.value = change.Append(d.value[:0])
		d.batch.Put(change.Key.Bytes(), d.value)
	}
	if d.behind == nil {
		d.behind = d.shard.Write(&d.batch, changes.At, 0)
	}
	return d.behind
}

// unlockAndSave drops the lock, and writes what the records that were just applied have changed.
func (r *Repository) unlockAndSave() error {
	d := r.dir
	if d == nil {
		r.unlock()
		return nil
	}
	changes := r.core.TakeChanges(d.spent, r.now())
	d.saving.Lock()
	defer d.saving.Unlock()
	r.unlock()
	return r.dirFailure(d.write(changes))
}

// dirFailure names the directory. Damage counts as a broken log, since a replay mends both.
func (r *Repository) dirFailure(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrDamaged):
		return fmt.Errorf("%w %q: state directory: %w", broadcast.ErrBroken, r.cfg.Topic, err)
	}
	return fmt.Errorf("state directory %q: %w", r.cfg.Dir, err)
}

// resume has a replay go on from what the directory holds, if that can be trusted. Otherwise it empties the directory.
func (r *Repository) resume(log stateLog, plan *protocol.ReplayPlan, since time.Time) error {
	d := r.dir
	d.store.SetTTL(r.cfg.lifetime(log.Settings()))
	var saved protocol.Checkpoint
	if err := d.reopen(time.Now().Add(r.skew - maxSkew)); err != nil {
		return r.dirFailure(err)
	}
	if err := d.shard.State(&saved); err != nil {
		return r.dirFailure(err)
	}
	r.mu.Lock()
	kept, fault := r.core.PlanResume(plan, saved, log.ID(), since)
	r.unlock()
	if kept {
		return nil
	}
	if fault != nil {
		r.cfg.Logger.Warn().Err(fault).Str("topic", r.cfg.Topic).Str("dir", r.cfg.Dir).Msg("emptying the state directory, to fill it from the topic")
	}
	return r.dirFailure(d.shard.Reset())
}

// saveReplay makes a replay durable, which also shows that the disk takes writes.
func (r *Repository) saveReplay() error {
	r.mu.Lock()
	if err := r.unlockAndSave(); err != nil {
		return err
	}
	defer r.noteHeld()
	return r.dirFailure(r.dir.shard.Flush())
}

// held lists the directory's files, so it is called without the lock.
func (r *Repository) held() (held record.Held) {
	if r.dir == nil {
		return held
	}
	stats := r.dir.store.Stats()
	held.IDs, held.Bytes = stats.IDs, stats.Bytes
	if !stats.Oldest.IsZero() {
		r.mu.Lock()
		defer r.mu.Unlock()
		held.Oldest = max(0, r.core.LogTime(r.now()).Sub(stats.Oldest))
	}
	return held
}

// noteHeld brings what the replica announces up to date.
func (r *Repository) noteHeld() {
	held := r.held()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.core.SetHeld(held)
}

// lifetime returns for how long the directory keeps an ID.
func (c Config) lifetime(settings broadcast.Settings) time.Duration {
	retention, limited := settings.Retention()
	if !limited {
		retention = forever
	}
	return cmp.Or(c.TTL, max(retention, time.Millisecond))
}

// tendDir deletes what has expired, and ends the session once the directory has failed. After a
// failed write it lets the calls in hand end first, or their finished work would not be stored.
func (r *Repository) tendDir(ctx context.Context, log stateLog) error {
	tick := time.NewTicker(expiryInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-r.dir.damage:
		case <-ctx.Done():
			return ctx.Err()
		}
		r.mu.Lock()
		now, idle := r.core.ExpiryTime(), r.drained()
		r.unlock()
		r.dir.store.SetTTL(r.cfg.lifetime(log.Settings()))
		if err := r.dir.shard.Expire(now); err != nil && (idle || errors.Is(err, store.ErrDamaged)) {
			return r.dirFailure(err)
		}
	}
}
