package repository

import (
	"slices"

	"github.com/seenlog/seenlog/broadcast"
)

func (c *core) contains(key fingerprint, now stamp) bool {
	_, found := c.cache.peek(key, now)
	return found
}

func (c *core) containsAny(keys []fingerprint, now stamp) bool {
	return slices.ContainsFunc(keys, func(key fingerprint) bool { return c.contains(key, now) })
}

// isDuplicate answers an Add from memory, if the answer is false.
func (c *core) isDuplicate(key fingerprint, now stamp) bool {
	duplicate := c.cache.touch(key, now) && !c.untold.has(key)
	if duplicate {
		c.counts.duplicates++
	}
	return duplicate
}

// startAdd answers what it can from memory, and prepares an add for each other
// ID. They go out by submitSome.
func (c *core) startAdd(ids []string, keys []fingerprint, now stamp) *call {
	k := c.newCall(len(ids))
	c.visits++
	for _, key := range keys {
		c.cache.prefetch(key)
	}
	for i, key := range keys {
		o := &k.ops[i]
		switch cached := c.cache.touch(key, now); {
		case cached && c.untold.take(key):
			o.watch = c.watch(key, now)
			o.win()
		case cached:
			c.counts.duplicates++
		default:
			o.id, o.watch = ids[i], c.watchUncached(key)
			if c.firstPosition(o.watch, i) == i {
				o.action = broadcast.Add
			} else {
				c.counts.duplicates++
			}
		}
	}
	return k
}

func (o *op) win() {
	o.result, o.generation = true, o.watch.generation
}

// judgeAdd gives an add of this replica's its verdict. first says that the ID was
// absent just before the record.
func (c *core) judgeAdd(o *op, first bool) {
	switch k := o.call; {
	case k.settling:
	case k.left:
		if first {
			c.untold.add(o.watch.key)
		}
	// An earlier try, given up since, may be what this add lost to.
	case first, c.untold.take(o.watch.key):
		o.win()
	default:
		c.counts.duplicates++
		c.counts.racesLost++
	}
}

// startEach prepares the same write for each ID, whatever the cache holds.
func (c *core) startEach(action broadcast.Action, ids []string, keys []fingerprint, now stamp) *call {
	k := c.newCall(len(ids))
	for i, key := range keys {
		k.ops[i].action, k.ops[i].id, k.ops[i].watch = action, ids[i], c.watch(key, now)
	}
	return k
}

// submitSome submits up to maxRound of a call's prepared writes, from a position
// on, and returns where to go on.
func (c *core) submitSome(k *call, from int) (next int) {
	for next = from; next < len(k.ops) && k.open < maxRound; next++ {
		if o := &k.ops[next]; o.action != 0 {
			c.submit(o)
		}
	}
	return next
}

// submitEverywhere submits a clear or a marker to each partition.
func (c *core) submitEverywhere(action broadcast.Action) *call {
	k := c.newCall(len(c.lanes))
	for p := range k.ops {
		k.ops[p].action = action
		c.submitTo(int32(p), &k.ops[p])
	}
	return k
}
