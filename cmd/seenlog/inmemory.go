package main

import (
	"context"
	"errors"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/repository"
)

// makeDoWithMemory is for a command that must hold every ID, and can write nowhere. It gets the library's
// default capacity, and stops where that ends, since the user has not chosen to forget.
func makeDoWithMemory(cfg *repository.Config) { cfg.Dir, cfg.Capacity = "", 0 }

func makesDoWithMemory(cfg repository.Config) bool { return cfg.Dir == "" && cfg.Capacity == 0 }

var errOutOfRoom = errors.New("the topic has more IDs than the cache in memory holds, and no directory can be made for them; " +
	"name a writable one with --state-dir, or give --capacity to remember only so many")

// mayLackIDs reports whether the capacity has limited a replay. One that fills the cache stops early, and need not evict.
func mayLackIDs(stats repository.Stats) bool {
	return stats.Evictions > 0 || stats.CacheSize >= stats.CacheCapacity
}

// unforgetting is a store in memory that starts no work once it has evicted an ID too soon.
type unforgetting struct {
	idStore
	stats func() repository.Stats
	// lifetime is how long an ID must be remembered, or 0 for ever.
	lifetime time.Duration
	// onRefusal is for a caller that would take the error for an outage, and try again for ever.
	onRefusal func(error)
}

// storeIn is within for a command that does work. If that makes do with memory, it must stop sooner than repeat any.
func (f scopeFlags) storeIn(ctx context.Context, repo *repository.Repository, cfg repository.Config, onRefusal func(error)) (idStore, error) {
	store, err := f.within(repo)
	if err != nil || !makesDoWithMemory(cfg) {
		return store, err
	}
	guarded := &unforgetting{store, repo.Stats, cfg.TTL, onRefusal}
	if cfg.TTL > 0 {
		return guarded, nil
	}
	err = inspect.WithTopic(ctx, quietTopic(cfg), func(topic *broadcast.Topic) error {
		if retention, limited := topic.Settings().Retention(); limited {
			guarded.lifetime = retention
		}
		return nil
	})
	return guarded, err
}

// check comes once the IDs are won, so that it knows of every eviction that could have made them look new.
func (u *unforgetting) check() error {
	if stats := u.stats(); stats.Evictions > 0 && (u.lifetime == 0 || stats.Horizon < u.lifetime) {
		u.onRefusal(errOutOfRoom)
		return errOutOfRoom
	}
	return nil
}

func (u *unforgetting) Do(ctx context.Context, id string, work func(context.Context) error) (bool, error) {
	return u.idStore.Do(ctx, id, func(ctx context.Context) error {
		if err := u.check(); err != nil {
			return err
		}
		return work(ctx)
	})
}

func (u *unforgetting) DoBatch(ctx context.Context, ids []string,
	work func(ctx context.Context, held []int, done func(i int)) error, options ...repository.BatchOption,
) ([]repository.Outcome, error) {
	return u.idStore.DoBatch(ctx, ids, func(ctx context.Context, held []int, done func(i int)) error {
		if err := u.check(); err != nil {
			return err
		}
		return work(ctx, held, done)
	}, options...)
}
