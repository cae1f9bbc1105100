package repository

import (
	"fmt"
	"time"

	"github.com/seenlog/seenlog/internal/machine"
	"github.com/seenlog/seenlog/internal/protocol"
	"github.com/seenlog/seenlog/internal/window"
)

const (
	mebibyte = 1 << 20
	// residentBytes is what an ID may cost with the garbage that Go lets grow beside it.
	residentBytes = 80
	// evictionReminder is how often evictions that go on are reported again.
	evictionReminder = time.Hour
	// fillWarning is the share of the capacity at which callers of NoEvict are warned. It is
	// looked at fillChecks times while the capacity's worth of IDs comes.
	fillWarning, fillChecks = 0.7, 50
)

// defaultCapacity is less than a million only where that would leave the process no room to run.
func defaultCapacity(limit int64) int {
	return int(min(window.DefaultCapacity, limit/residentBytes))
}

// checkCapacity refuses a cache that would kill the process, at once or as it fills.
func (c Config) checkCapacity(limit int64) error {
	if c.Capacity < 1 || c.Capacity > maxCapacity {
		return fmt.Errorf("a capacity of %d is not from 1 to %d; Dir (--state-dir) holds any number of IDs", c.Capacity, maxCapacity)
	}
	needed := window.Bytes(c.Capacity)
	if needed > limit/10*9 {
		return fmt.Errorf("a capacity of %d needs %d MiB, and this machine or container has %d MiB; about %d IDs would fit with room to run, and any number with Dir (--state-dir)",
			c.Capacity, needed/mebibyte, limit/mebibyte, limit/residentBytes)
	}
	if 2*needed >= limit {
		c.Logger.Warn().Int("capacity", c.Capacity).Int64("cache_mib", needed/mebibyte).Int64("memory_mib", limit/mebibyte).
			Msg("the cache takes over half of the memory, and Go lets garbage grow as large; set GOMEMLIMIT, or lower the capacity and set Dir (--state-dir)")
	}
	return nil
}

// evictionReport is what the last warning of evictions covered. It belongs to whoever applies records.
type evictionReport struct {
	evictions int64
	nextAt    time.Duration
}

// reviewCapacity warns of the signs that the capacity is too small.
func (r *Repository) reviewCapacity(counts protocol.Counts) {
	if counts.EarlyEvictions > r.reported.evictions && r.now() >= r.reported.nextAt {
		if harm := r.cfg.evictionHarm(counts.Horizon); harm != "" {
			r.reported = evictionReport{counts.EarlyEvictions, r.now() + evictionReminder}
			r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Stringer("horizon", counts.Horizon).Int("capacity", r.cfg.Capacity).
				Int64("evicted", counts.EarlyEvictions).Msg(harm + ", so later duplicates get through; set Dir (--state-dir), or raise the capacity")
		}
	}
	if counts.MostInFlight > r.cfg.Capacity {
		r.warnInFlight.Do(func() {
			r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Int("in_flight", counts.MostInFlight).Int("capacity", r.cfg.Capacity).
				Msg("the capacity is below the IDs in flight, so an ID can be evicted before its call returns; set Dir (--state-dir), or raise it")
		})
	}
}

// evictionHarm words what is wrong with evicting unexpired IDs of an age. Nothing is, where
// the user chose a capacity as the window's only limit, and it lasts.
func (c Config) evictionHarm(horizon time.Duration) string {
	switch {
	case c.TTL == minTTL: // whoever goes by the topic alone asks to remember nothing
		return ""
	case horizon < time.Minute:
		return "IDs are evicted within a minute"
	case c.TTL > 0:
		return "IDs are evicted before their TTL"
	case c.Capacity == defaultCapacity(machine.Memory()):
		return "the cache has grown to its default limit and evicts IDs"
	}
	return ""
}

// fillReport is when the window's fill is next looked at, and next reported. The lock guards it.
type fillReport struct {
	countdown int
	nextAt    time.Duration
}

// checkRoom refuses a request whose ID could evict another too soon, and warns well before that.
// It is called with the lock held, and drops it to warn.
func (r *Repository) checkRoom(b *protocol.LeaseBatch) error {
	if b.Request == nil || !b.Request.NoEvict || r.dir != nil {
		return nil
	}
	now := r.now()
	if r.core.Crowds(b, now) {
		return fmt.Errorf("%w: a capacity of %d holds no more; set Dir (--state-dir), or raise the capacity", ErrFull, r.cfg.Capacity)
	}
	r.filled.countdown--
	if r.filled.countdown > 0 || now < r.filled.nextAt {
		return nil
	}
	r.filled.countdown = r.cfg.Capacity / fillChecks
	if fill := r.core.Fill(now); fill >= fillWarning {
		r.filled.nextAt = now + evictionReminder
		r.unlock()
		defer r.mu.Lock()
		r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Int("capacity", r.cfg.Capacity).Int("percent", int(100*fill)).
			Msg("the window is filling with keys that must be kept, and will then refuse new ones; set Dir (--state-dir), or raise the capacity")
	}
	return nil
}
