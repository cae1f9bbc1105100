package protocol

import (
	"time"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// instant is the time as the core is told it.
type Instant struct {
	// mono is elapsed time on this replica, which is all that leases go by.
	Mono time.Duration
	// wall is only for the TTL.
	Wall window.Stamp
}

// core is one replica's state and every decision about it. It has no I/O, clock,
// lock or goroutine: records and the time go in, and records to publish (flush)
// and callers to wake (woken) come out.
type Replica struct {
	hasher window.Hasher
	writer uint64
	packed bool
	term   time.Duration

	Window  *window.Window
	watches table[watch]
	leases  leaseTable
	outbox
	// untold has the IDs whose wins await an Add. carried has those that did, or
	// may have, before the rebuild, each with the first Seq that can be the win.
	// See untold.go.
	unreportedWins keySet
	carried        map[window.Key]uint64

	// hashPartitions is the smallest partition count seen, so that adding
	// partitions moves no ID.
	hashPartitions int32
	// epoch counts interruptions. Calls from an earlier one may only leave.
	Epoch  int
	visits uint64
	Woken  []chan struct{}
	// waking counts the callers that were answered and have yet to run. Most will
	// write again at once, so the next flush waits for them: otherwise the first
	// would take a round trip to itself.
	Waking int

	owners map[record.Owner]struct{}
	Counts Counts
}

type Counts struct {
	Applied, Skipped, Duplicates, RacesLost, LeasesLost int64
}

// Config is what a Replica decides by.
type Config struct {
	Capacity  int
	TTL       time.Duration
	LeaseTerm time.Duration
	Packed    bool
	Hasher    window.Hasher
	// Writer names the replica in its records. It is never 0.
	Writer uint64
}

// New returns a replica that must be Reset before use.
func New(cfg Config) *Replica {
	return &Replica{
		hasher: cfg.Hasher, writer: cfg.Writer, packed: cfg.Packed, term: cfg.LeaseTerm, Window: window.New(cfg.Capacity, cfg.TTL),
		unreportedWins: keySet{}, carried: map[window.Key]uint64{}, owners: map[record.Owner]struct{}{},
	}
}

// interrupt fails the pending calls, and ends the epoch that they began in.
func (c *Replica) Interrupt(reason error) {
	c.failPending(reason)
	c.Epoch++
	c.outbox = outbox{seq: c.seq, lanes: make([]lane, len(c.lanes))}
	c.watches = table[watch]{}
}

// reset forgets the log, to read it anew.
func (c *Replica) Reset(partitions int32, reason error) {
	c.Interrupt(reason)
	c.Window.ClearAll()
	clear(c.unreportedWins)
	c.leases = leaseTable{}
	c.lanes = make([]lane, partitions)
	c.hashPartitions, c.Window.NewestEvicted = partitions, window.Never
}

// apply takes the next record of a partition.
func (c *Replica) Apply(r *record.Record, now time.Duration) {
	c.Grow(r.Partition + 1)
	if r.HashPartitions > 0 && r.HashPartitions < c.hashPartitions {
		c.hashPartitions = r.HashPartitions
		c.failPending(ErrRehashed)
	}
	own := c.land(r)
	switch r.Action {
	case record.Gap:
		c.suspectGap(r.Partition)
		c.failSent(r.Partition, ErrGap)
	case record.Unreadable:
		c.Counts.Skipped++
	case record.Marker:
		c.noteOwner(r.Owner)
	case record.Clear, record.ClearAll:
		c.Counts.Applied++
		c.applyClear(r)
	default:
		c.Counts.Applied++
		c.applyIDs(r, own, now)
	}
	for _, o := range own {
		c.confirm(o, r.Time)
	}
}

// applyIDs applies a record ID by ID. own holds the op for each if the record is
// one that this replica waits for.
func (c *Replica) applyIDs(r *record.Record, own []*op, now time.Duration) {
	at := window.Stamp(r.Time.UnixMilli())
	if r.Action == record.Add {
		for _, o := range own {
			c.Window.Prefetch(o.watch.key)
		}
	}
	for i, id := range r.IDs {
		var s subject
		if own != nil {
			s = subject{key: own[i].watch.key, watch: own[i].watch, own: own[i]}
		} else {
			s.key = c.hasher.Key(id)
			s.watch = c.watches.get(s.key)
			s.carried = c.carries(s.key, r.Token)
		}
		switch r.Action {
		case record.Add:
			c.applyAdd(s, window.Entry{Added: at, Partition: r.Partition})
		case record.Remove:
			c.applyRemove(s, at)
		default:
			c.applyLease(s, r, Instant{now, at})
		}
	}
}

// subject is the ID that a record is about: its watch if any call is pending on
// it, and its op if the record is this replica's own.
type subject struct {
	key   window.Key
	watch *watch
	own   *op
	// carried marks an own record from before the rebuild, of which no caller was told.
	carried bool
}

func (c *Replica) applyAdd(s subject, e window.Entry) {
	c.reviewWin(s, e.Added)
	if victim, evicted := c.Window.Put(s.key, e); evicted {
		c.leftCache(victim)
	}
	c.leases.byID.delete(s.key)
	w := s.watch
	if w == nil {
		return
	}
	first := !c.holds(w, e.Added)
	if first {
		w.generation++
	}
	w.present, w.entry = true, e
	c.wakeWaiters(w)
	if s.own != nil {
		c.judgeAdd(s.own, first)
	}
}

func (c *Replica) applyRemove(s subject, at window.Stamp) {
	c.Window.Remove(s.key)
	c.leftCache(s.key)
	if s.own != nil {
		s.own.result = c.holds(s.watch, at)
	}
	if s.watch != nil {
		c.markAbsent(s.watch)
	}
}

func (c *Replica) applyClear(r *record.Record) {
	all := r.Action == record.ClearAll || len(c.lanes) == 1
	if all {
		c.Window.ClearAll()
	} else {
		c.Window.Clear(r.Partition)
	}
	for key := range c.unreportedWins {
		if _, cached := c.Window.Peek(key); !cached {
			c.leftCache(key)
		}
	}
	for _, w := range c.watches.all {
		if all || w.entry.Partition == r.Partition {
			c.markAbsent(w)
		}
	}
}
