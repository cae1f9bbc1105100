package repository

import (
	"math"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// instant is the time as the core is told it.
type instant struct {
	// mono is elapsed time on this replica, which is all that leases go by.
	mono time.Duration
	// wall is only for the TTL.
	wall stamp
}

// core is one replica's state and every decision about it. It has no I/O, clock,
// lock or goroutine: records and the time go in, and records to publish (flush)
// and callers to wake (woken) come out.
type core struct {
	hasher hasher
	writer uint64
	packed bool
	term   time.Duration

	cache   *cache
	watches table[watch]
	leases  leaseTable
	outbox
	// untold has the IDs whose wins await an Add. carried has those that did, or
	// may have, before the rebuild, each with the first Seq that can be the win.
	// See untold.go.
	untold  keySet
	carried map[fingerprint]uint64

	// hashPartitions is the smallest partition count seen, so that adding
	// partitions moves no ID.
	hashPartitions int32
	// epoch counts interruptions. Calls from an earlier one may only leave.
	epoch  int
	visits uint64
	woken  []chan struct{}
	// waking counts the callers that were answered and have yet to run. Most will
	// write again at once, so the next flush waits for them: otherwise the first
	// would take a round trip to itself.
	waking int

	owners map[broadcast.Owner]struct{}
	counts counts
	// newestEvicted is the latest stamp among the entries evicted since the reset.
	newestEvicted stamp
}

type counts struct {
	applied, skipped, duplicates, racesLost, leasesLost, evictions int64
	horizon                                                        time.Duration
}

const never stamp = math.MinInt64

func newCore(cfg Config, h hasher, writer uint64) (*core, error) {
	c := &core{hasher: h, writer: writer, packed: cfg.Packed, term: cfg.LeaseTerm, untold: keySet{}, carried: map[fingerprint]uint64{}}
	c.owners = map[broadcast.Owner]struct{}{}
	var err error
	c.cache, err = newCache(cfg.Capacity, cfg.TTL, c.leftCache)
	return c, err
}

// interrupt fails the pending calls, and ends the epoch that they began in.
func (c *core) interrupt(reason error) {
	c.failPending(reason)
	c.epoch++
	c.outbox = outbox{seq: c.seq, lanes: make([]lane, len(c.lanes))}
	c.watches = table[watch]{}
}

// reset forgets the log, to read it anew.
func (c *core) reset(partitions int32) {
	c.interrupt(errRebuilt)
	c.cache.lru.Purge()
	clear(c.untold)
	c.leases = leaseTable{}
	c.lanes = make([]lane, partitions)
	c.hashPartitions, c.newestEvicted = partitions, never
}

// apply takes the next record of a partition.
func (c *core) apply(r *broadcast.Record, now time.Duration) {
	c.grow(r.Partition + 1)
	if r.HashPartitions > 0 && r.HashPartitions < c.hashPartitions {
		c.hashPartitions = r.HashPartitions
		c.failPending(errRehashed)
	}
	own := c.land(r)
	switch r.Action {
	case broadcast.Gap:
		c.suspectGap(r.Partition)
		c.loseFlights(r.Partition, errGap)
	case broadcast.Unreadable:
		c.counts.skipped++
	case broadcast.Marker:
		c.noteOwner(r.Owner)
	case broadcast.Clear, broadcast.ClearAll:
		c.counts.applied++
		c.applyClear(r)
	default:
		c.counts.applied++
		c.applyIDs(r, own, now)
	}
	for _, o := range own {
		c.confirm(o, r.Time)
	}
}

// applyIDs applies a record ID by ID. own holds the op for each if the record is
// one that this replica waits for.
func (c *core) applyIDs(r *broadcast.Record, own []*op, now time.Duration) {
	at := stamp(r.Time.UnixMilli())
	if r.Action == broadcast.Add {
		for _, o := range own {
			c.cache.prefetch(o.watch.key)
		}
	}
	for i, id := range r.IDs {
		var s subject
		if own != nil {
			s = subject{key: own[i].watch.key, watch: own[i].watch, own: own[i]}
		} else {
			s.key = c.hasher.of(id)
			s.watch = c.watches.get(s.key)
			s.carried = c.carries(s.key, r.Token)
		}
		switch r.Action {
		case broadcast.Add:
			c.applyAdd(s, newEntry(at, r.Partition))
		case broadcast.Remove:
			c.applyRemove(s, at)
		default:
			c.applyLease(s, r, instant{now, at})
		}
	}
}

// subject is the ID that a record is about: its watch if any call is pending on
// it, and its op if the record is this replica's own.
type subject struct {
	key   fingerprint
	watch *watch
	own   *op
	// carried marks an own record from before the rebuild, of which no caller was told.
	carried bool
}

func (c *core) applyAdd(s subject, e entry) {
	c.reviewUntold(s, e.added())
	if victim, evicted := c.cache.put(s.key, e); evicted {
		c.counts.evictions++
		c.counts.horizon = time.Duration(max(1, e.added()-victim.added())) * time.Millisecond
		c.newestEvicted = max(c.newestEvicted, victim.added())
	}
	c.leases.byID.delete(s.key)
	w := s.watch
	if w == nil {
		return
	}
	first := !c.holds(w, e.added())
	if first {
		w.generation++
	}
	w.present, w.entry = true, e
	c.wakeWaiters(w)
	if s.own != nil {
		c.judgeAdd(s.own, first)
	}
}

func (c *core) applyRemove(s subject, at stamp) {
	c.cache.lru.Remove(s.key)
	if s.own != nil {
		s.own.result = c.holds(s.watch, at)
	}
	if s.watch != nil {
		c.markAbsent(s.watch)
	}
}

func (c *core) applyClear(r *broadcast.Record) {
	all := r.Action == broadcast.ClearAll || len(c.lanes) == 1
	if all {
		c.cache.lru.Purge()
	} else {
		c.cache.clearPartition(r.Partition)
	}
	for _, w := range c.watches.all {
		if all || w.entry.partition == r.Partition {
			c.markAbsent(w)
		}
	}
}
