package protocol

import (
	"time"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// call is a group of writes that one caller waits for.
type Call struct {
	ops []op
	// open counts the ops that were submitted and are not read back.
	open int
	Err  error
	// wake is signalled when open reaches 0 or err is set.
	Wake  chan struct{}
	Epoch int

	// asleep is set while the caller waits for open to reach 0.
	Asleep bool
	// sent is set once a record of the call may have reached the broker.
	Sent bool
	// left is set once the caller has gone. Its unsent ops are then dropped.
	left bool
	// settling marks the adds and releases that end leases. They have no verdict,
	// and go out even if the caller has left.
	settling bool
	// loggedAt is the timestamp of the record that was read back last.
	LoggedAt time.Time
	// owner rides on the call's marker.
	owner *record.Owner
}

// op is one write about one ID, or about one partition.
type op struct {
	call  *Call
	watch *watch // nil for a clear, a marker or an answer from memory
	id    string
	// claim is the Seq of the lease's claim.
	claim uint64
	// generation is the watch's at the time of the win.
	generation uint32
	action     record.Action
	// busy is set from submission until the op is read back or given up.
	busy      bool
	confirmed bool
	result    bool
}

// watch follows one ID for as long as a call is pending on it. Verdicts come from
// here and not from the LRU, which may evict the ID in the meantime.
type watch struct {
	key     window.Key
	entry   window.Entry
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

func (c *Replica) newCall(ops int) *Call {
	k := &Call{ops: make([]op, ops), Wake: make(chan struct{}, 1), Epoch: c.Epoch}
	for i := range k.ops {
		k.ops[i].call = k
	}
	return k
}

func (k *Call) Finished() bool {
	return k.open == 0 || k.Err != nil
}

// watch starts or joins the following of an ID.
func (c *Replica) watch(key window.Key, now window.Stamp) *watch {
	w := c.watchUncached(key)
	if w.refs == 1 {
		w.entry, w.present = c.Window.Peek(key)
		w.present = w.present && c.Window.Fresh(w.entry, now)
	}
	return w
}

// watchUncached is watch for an ID that was just missed in the cache.
func (c *Replica) watchUncached(key window.Key) *watch {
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

func (c *Replica) unwatch(w *watch, epoch int) {
	if w.refs--; w.refs == 0 && epoch == c.Epoch {
		c.leftWatches(w.key)
		c.watches.delete(w.key)
	}
}

// firstPosition returns where the watch's ID first came in the current batch.
func (c *Replica) firstPosition(w *watch, position int) int {
	if w.visit != c.visits {
		w.visit, w.position = c.visits, int32(position)
	}
	return int(w.position)
}

func (c *Replica) holds(w *watch, now window.Stamp) bool {
	return w.present && c.Window.Fresh(w.entry, now)
}

func (c *Replica) markAbsent(w *watch) {
	w.present, w.hidden = false, nil
	c.unreportedWins.take(w.key)
}

func (c *Replica) wakeWaiters(w *watch) {
	if len(w.waiters) > 0 {
		c.Woken, w.waiters = append(c.Woken, w.waiters...), nil
	}
}

// confirm ends an op whose record was read back.
func (c *Replica) confirm(o *op, loggedAt time.Time) {
	k := o.call
	o.confirmed, k.LoggedAt = true, loggedAt
	if k.open--; k.open == 0 && !k.left {
		c.Woken = append(c.Woken, k.Wake)
		if k.Asleep {
			k.Asleep = false
			c.Waking++
		}
	}
	c.retire(o)
}

// retire takes an op out of the outbox's care.
func (c *Replica) retire(o *op) {
	o.busy = false
	if o.watch == nil {
		return
	}
	c.endCandidacy(o)
	if o.watch.hidden == o {
		o.watch.hidden = nil
	}
	if o.call.left {
		c.unwatch(o.watch, o.call.Epoch)
	}
}

func (c *Replica) fail(k *Call, reason error) {
	if k.Err == nil && !k.left {
		k.Err = reason
		c.Woken = append(c.Woken, k.Wake)
	}
}

// leave ends the caller's part in a call. Ops that are still busy keep their
// watch, since their record may yet arrive.
func (c *Replica) Leave(k *Call) {
	k.left = true
	for i := range k.ops {
		if o := &k.ops[i]; o.watch != nil && !o.busy {
			c.unwatch(o.watch, k.Epoch)
		}
	}
}
