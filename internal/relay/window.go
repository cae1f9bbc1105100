package relay

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/seenlog/seenlog/internal/machine"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/store"
)

// windows is the state directory.
type windows struct {
	store *store.Store

	mu      sync.Mutex // held while a shard expires, so that the store's TTL stays as that has set it
	sweptAt time.Time
}

func openWindows(r *Relay) (*windows, error) {
	claims := r.topics.claims
	cfg := store.Config{
		Dir: r.cfg.StateDir, FS: r.cfg.FS, TTL: r.ttl(), Logger: r.cfg.Logger,
		Tag: fmt.Sprintf("cluster %s, claims %s (%s), journal %s", r.cluster, claims.Name, claims.ID, r.topics.journal.ID),
	}
	for shards := range r.settings.Shards + 1 { // version 1 had its IDs in other shards, and the migration has written them all anew
		cfg.FormerTags = append(cfg.FormerTags, fmt.Sprintf("cluster %s, changelog %s (%s), ID shards %d", r.cluster, claims.Name, claims.ID, shards))
	}
	if cfg.Dir != "" {
		opened, err := store.Open(cfg)
		return &windows{store: opened}, err
	}
	dirs, err := machine.StateDirs(claims.Name, cfg.Tag)
	for _, cfg.Dir = range dirs {
		var opened *store.Store
		if opened, err = store.Open(cfg); err == nil {
			r.cfg.Logger.Info().Str("dir", cfg.Dir).Msg("using the default state directory")
			return &windows{store: opened}, nil
		}
		if !errors.Is(err, store.ErrInUse) {
			break
		}
	}
	return nil, fmt.Errorf("%w; name a directory with --state-dir (StateDir)", err)
}

func (w *windows) id() string { return w.store.ID() }

func (w *windows) stats() store.Stats { return w.store.Stats() }

func (w *windows) close() error { return w.store.Close() }

func (w *windows) open(number int32) (*window, error) {
	disk, err := w.store.Shard(number)
	if err != nil {
		return nil, diskFault(err)
	}
	return &window{windows: w, disk: disk}, nil
}

// sweep expires the shards that other replicas have now, which stay in case they come back. They keep a TTL
// more than the open ones, since such a shard must hold all that a judge needs before it has read this expiry.
// The caller holds the lock.
func (w *windows) sweep(expiry time.Time) error {
	if time.Since(w.sweptAt) < time.Minute {
		return nil
	}
	w.sweptAt = time.Now()
	return w.store.Expire(expiry)
}

// window is one shard of the state directory, as rules.Window. One goroutine uses it.
type window struct {
	windows *windows
	disk    *store.Shard
	batch   store.Batch
	value   []byte
}

func (w *window) Get(ids []record.Fingerprint, winners []record.Winner) error {
	clear(winners)
	var damage error
	err := w.disk.Get(ids, func(i int, value []byte) {
		var err error
		if winners[i], err = record.DecodeWinner(value); err != nil {
			damage = fmt.Errorf("a winner is %w: %w", store.ErrDamaged, err)
		}
	})
	return diskFault(errors.Join(err, damage))
}

func (w *window) Put(ids []record.Fingerprint, winners []record.Winner, at time.Time, next int64) error {
	w.batch.Reset()
	for i, winner := range winners {
		if winner == (record.Winner{}) {
			w.batch.Remove(ids[i])
			continue
		}
		w.value = winner.Append(w.value[:0])
		w.batch.Put(ids[i], w.value)
	}
	// A winner's time is rounded up to a second, and the store must keep it that long.
	return diskFault(w.disk.Write(&w.batch, at.Add(time.Second), next))
}

func (w *window) next() int64 { return w.disk.Next() }

// expire frees the disk of winners from before a time, which count for nothing already.
func (w *window) expire(expiry time.Time, ttl time.Duration) error {
	w.windows.mu.Lock()
	defer w.windows.mu.Unlock()
	w.windows.store.SetTTL(ttl)
	return diskFault(errors.Join(w.disk.Expire(expiry.Add(ttl)), w.windows.sweep(expiry)))
}

func (w *window) reset() error { return diskFault(w.disk.Reset()) }

func (w *window) close() error {
	if err := w.disk.Close(); !errors.Is(err, store.ErrDamaged) {
		return diskFault(err)
	}
	return nil
}

// diskFault makes a fault of the disk final, unless it is damage, which a restore mends.
func diskFault(err error) error {
	if err == nil || errors.Is(err, store.ErrDamaged) {
		return err
	}
	return finalf("%w; nothing is lost, as the relay's topic has every ID", err)
}
