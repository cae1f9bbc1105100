package repository

import (
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// call is a group of writes that one caller waits for.
type call struct {
	ops []op
	// open counts the ops that were submitted and are not read back.
	open int
	err  error
	// wake is signalled when open reaches 0 or err is set.
	wake  chan struct{}
	epoch int

	// asleep is set while the caller waits for open to reach 0.
	asleep bool
	// sent is set once a record of the call may have reached the broker.
	sent bool
	// left is set once the caller has gone. Its unsent ops are then dropped.
	left bool
	// settling marks the adds and releases that end leases. They have no verdict,
	// and go out even if the caller has left.
	settling bool
	// loggedAt is the timestamp of the record that was read back last.
	loggedAt time.Time
	// owner rides on the call's marker.
	owner *broadcast.Owner
}

// op is one write about one ID, or about one partition.
type op struct {
	call  *call
	watch *watch // nil for a clear, a marker or an answer from memory
	id    string
	// claim is the Seq of the lease's claim.
	claim uint64
	// generation is the watch's at the time of the win.
	generation uint32
	action     broadcast.Action
	// busy is set from submission until the op is read back or given up.
	busy      bool
	confirmed bool
	result    bool
}

// watch follows one ID for as long as a call is pending on it. Verdicts come from
// here and not from the LRU, which may evict the ID in the meantime.
type watch struct {
	key     fingerprint
	entry   entry
	present bool
	// generation counts the times that the ID went from absent to present.
	generation uint32
	refs       int32
	// hidden is this replica's earliest add that a gap may have swallowed.
	hidden *op

	// visit and position find an ID's repeats within one batch.
	position int32
	visit    uint64

	// claimant is this replica's undecided claim, and rivals are the leases read
	// since it was made.
	claimant *op
	rivals   leaseSet
	waiters  []chan struct{}
}

func (c *core) newCall(ops int) *call {
	k := &call{ops: make([]op, ops), wake: make(chan struct{}, 1), epoch: c.epoch}
	for i := range k.ops {
		k.ops[i].call = k
	}
	return k
}

func (k *call) finished() bool {
	return k.open == 0 || k.err != nil
}

// watch starts or joins the following of an ID.
func (c *core) watch(key fingerprint, now stamp) *watch {
	w := c.watchUncached(key)
	if w.refs == 1 {
		w.entry, w.present = c.cache.peek(key, now)
	}
	return w
}

// watchUncached is watch for an ID that was just missed in the cache.
func (c *core) watchUncached(key fingerprint) *watch {
	w, added := c.watches.ensure(key)
	if added {
		*w = watch{key: key}
	}
	return w.share()
}

func (w *watch) share() *watch {
	w.refs++
	return w
}

func (c *core) unwatch(w *watch, epoch int) {
	if w.refs--; w.refs == 0 && epoch == c.epoch {
		c.leftWatches(w.key)
		c.watches.delete(w.key)
	}
}

// firstPosition returns where the watch's ID first came in the current batch.
func (c *core) firstPosition(w *watch, position int) int {
	if w.visit != c.visits {
		w.visit, w.position = c.visits, int32(position)
	}
	return int(w.position)
}

func (c *core) holds(w *watch, now stamp) bool {
	return w.present && c.cache.fresh(w.entry, now)
}

func (c *core) markAbsent(w *watch) {
	w.present, w.hidden = false, nil
	c.untold.take(w.key)
}

func (c *core) wakeWaiters(w *watch) {
	if len(w.waiters) > 0 {
		c.woken, w.waiters = append(c.woken, w.waiters...), nil
	}
}

// confirm ends an op whose record was read back.
func (c *core) confirm(o *op, loggedAt time.Time) {
	k := o.call
	o.confirmed, k.loggedAt = true, loggedAt
	if k.open--; k.open == 0 && !k.left {
		c.woken = append(c.woken, k.wake)
		if k.asleep {
			k.asleep = false
			c.waking++
		}
	}
	c.retire(o)
}

// retire takes an op out of the outbox's care.
func (c *core) retire(o *op) {
	o.busy = false
	if o.watch == nil {
		return
	}
	c.endCandidacy(o)
	if o.watch.hidden == o {
		o.watch.hidden = nil
	}
	if o.call.left {
		c.unwatch(o.watch, o.call.epoch)
	}
}

func (c *core) fail(k *call, reason error) {
	if k.err == nil && !k.left {
		k.err = reason
		c.woken = append(c.woken, k.wake)
	}
}

// leave ends the caller's part in a call. Ops that are still busy keep their
// watch, since their record may yet arrive.
func (c *core) leave(k *call) {
	k.left = true
	for i := range k.ops {
		if o := &k.ops[i]; o.watch != nil && !o.busy {
			c.unwatch(o.watch, k.epoch)
		}
	}
}
