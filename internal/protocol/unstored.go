package protocol

import (
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// maxUnstored is how many adds of finished work may wait to be stored before new calls wait.
const maxUnstored = 1 << 16

// unstoredAdd is the add of work that is done. It outlasts its caller, its producer
// and a rebuild, since giving it up would have the work run again.
type unstoredAdd struct {
	lastTry  *write
	batch    *LeaseBatch
	position int
}

// AllStored reports whether none of the batch's adds is left in the replica's care.
func (b *LeaseBatch) AllStored() bool {
	return b.unstored == 0
}

func (c *Replica) keepUnstored(key window.Key, add unstoredAdd) {
	add.batch.unstored++
	c.unstored[key] = add
}

func (c *Replica) isUnstored(key window.Key) bool {
	return len(c.unstored) > 0 && c.unstored[key].batch != nil
}

// noteStored ends the care of an ID of which an add or a remove was applied. Sent
// again, its add would undo the remove. A replay's records may be older than the work.
func (c *Replica) noteStored(key window.Key) {
	if !c.isUnstored(key) || !c.following {
		return
	}
	add := c.unstored[key]
	delete(c.unstored, key)
	if b := add.batch; b.outcomes != nil {
		b.outcomes[add.position] = Done
		if b.unstored--; b.unstored == 0 {
			c.wakeups = append(c.wakeups, b.wake)
		}
	}
}

// ResendUnstored submits anew the adds that have failed. It should follow a marker's
// round trip, so that those which were stored after all have been read.
func (c *Replica) ResendUnstored() {
	for key, add := range c.unstored {
		if add.lastTry.state != underWay && c.pending < MaxPending {
			add.lastTry = c.submitUnattended(record.Add, add.lastTry.id, 0, c.watch(key))
			c.unstored[key] = add
		}
	}
}
