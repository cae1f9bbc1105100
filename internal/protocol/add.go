package protocol

import (
	"slices"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

func (c *Replica) Contains(key window.Key, now window.Stamp) bool {
	e, found := c.Window.Peek(key)
	return found && c.Window.Fresh(e, now)
}

func (c *Replica) touchCache(key window.Key, now window.Stamp) bool {
	if c.Window.Touch(key, now) {
		return true
	}
	c.Window.Remove(key)
	c.leftCache(key)
	return false
}

func (c *Replica) ContainsAny(keys []window.Key, now window.Stamp) bool {
	return slices.ContainsFunc(keys, func(key window.Key) bool { return c.Contains(key, now) })
}

// isDuplicate answers an Add from memory, if the answer is false.
func (c *Replica) IsDuplicate(key window.Key, now window.Stamp) bool {
	duplicate := c.touchCache(key, now) && !c.unreportedWins.has(key)
	if duplicate {
		c.Counts.Duplicates++
	}
	return duplicate
}

// startAdd answers what it can from memory, and prepares an add for each other
// ID. They go out by submitSome.
func (c *Replica) StartAdd(ids []string, keys []window.Key, now window.Stamp) *Call {
	k := c.newCall(len(ids))
	c.visits++
	for _, key := range keys {
		c.Window.Prefetch(key)
	}
	for i, key := range keys {
		o := &k.ops[i]
		switch cached := c.touchCache(key, now); {
		case cached && c.unreportedWins.take(key):
			o.watch = c.watch(key, now)
			o.win()
		case cached:
			c.Counts.Duplicates++
		default:
			o.id, o.watch = ids[i], c.watchUncached(key)
			if c.firstPosition(o.watch, i) == i {
				o.action = record.Add
			} else {
				c.Counts.Duplicates++
			}
		}
	}
	return k
}

// Result returns the answer for a position of a call that has finished.
func (k *Call) Result(position int) bool {
	return k.ops[position].result
}

// Len returns the number of positions.
func (k *Call) Len() int {
	return len(k.ops)
}

func (o *op) win() {
	o.result, o.generation = true, o.watch.generation
}

// judgeAdd gives an add of this replica's its verdict. first says that the ID was
// absent just before the record.
func (c *Replica) judgeAdd(o *op, first bool) {
	switch k := o.call; {
	case k.settling:
	case k.left:
		if first {
			c.unreportedWins.add(o.watch.key)
		}
	// An earlier try, given up since, may be what this add lost to.
	case first, c.unreportedWins.take(o.watch.key):
		o.win()
	default:
		c.Counts.Duplicates++
		c.Counts.RacesLost++
	}
}

// startEach prepares the same write for each ID, whatever the cache holds.
func (c *Replica) StartEach(action record.Action, ids []string, keys []window.Key, now window.Stamp) *Call {
	k := c.newCall(len(ids))
	for i, key := range keys {
		k.ops[i].action, k.ops[i].id, k.ops[i].watch = action, ids[i], c.watch(key, now)
	}
	return k
}

// submitSome submits up to maxRound of a call's prepared writes, from a position
// on, and returns where to go on.
func (c *Replica) SubmitSome(k *Call, from int) (next int) {
	for next = from; next < len(k.ops) && k.open < MaxRound; next++ {
		if o := &k.ops[next]; o.action != 0 {
			c.submit(o)
		}
	}
	return next
}

// submitEverywhere submits a clear or a marker to each partition.
func (c *Replica) SubmitEverywhere(action record.Action) *Call {
	k := c.newCall(len(c.lanes))
	for p := range k.ops {
		k.ops[p].action = action
		c.submitTo(int32(p), &k.ops[p])
	}
	return k
}
