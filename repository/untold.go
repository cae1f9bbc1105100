package repository

import "github.com/seenlog/seenlog/broadcast"

// A win is untold if this replica's add came first and no caller learnt of it.
// Every other replica answers false, so the message is lost unless the next Add
// here takes the win. It lasts while the cache or a watch holds the ID.

type keySet map[fingerprint]struct{}

func (s keySet) has(key fingerprint) bool {
	if len(s) == 0 {
		return false
	}
	_, found := s[key]
	return found
}

func (s keySet) add(key fingerprint) {
	s[key] = struct{}{}
}

// take removes a key, and reports whether it was there.
func (s keySet) take(key fingerprint) bool {
	found := s.has(key)
	if found {
		delete(s, key)
	}
	return found
}

// leftCache ends the untold win of an ID that no watch holds either.
func (c *core) leftCache(key fingerprint) {
	if c.untold.has(key) && c.watches.get(key) == nil {
		c.untold.take(key)
	}
}

// leftWatches ends the untold win of an ID that the cache does not hold either.
func (c *core) leftWatches(key fingerprint) {
	if c.untold.has(key) && !c.cache.lru.Contains(key) {
		c.untold.take(key)
	}
}

// reviewUntold looks at an add before it is applied. One that finds its ID absent
// ends an old win, and may stand for one that no call can see.
func (c *core) reviewUntold(s subject, at stamp) {
	w := s.watch
	hidden := w != nil && w.hidden != nil
	switch {
	case len(c.untold) == 0 && !hidden && !s.carried:
	case hidden && w.hidden == s.own: // it was not in the gap, so it gets a verdict
		w.hidden = nil
		c.untold.take(s.key)
	case w != nil && c.holds(w, at), w == nil && c.contains(s.key, at):
	case hidden, s.carried:
		c.untold.add(s.key)
	default:
		c.untold.take(s.key)
	}
}

// suspectGap notes the adds that a gap may hide. Compaction drops an add in favour
// of a later one, so the next add of that ID may be from a rival that lost to it.
func (c *core) suspectGap(partition int32) {
	c.lanes[partition].unreadAdds(func(o *op, _ uint64) {
		if !o.watch.present && o.watch.hidden == nil {
			o.watch.hidden = o
		}
	})
}

// carryUntold keeps the wins, and the adds that may be wins, through a rebuild. The
// replay makes each untold again if it finds this replica's record first.
func (c *core) carryUntold() {
	clear(c.carried)
	for key := range c.untold {
		c.carried[key] = 0
	}
	for p := range c.lanes {
		c.lanes[p].unreadAdds(func(o *op, seq uint64) {
			if _, earlier := c.carried[o.watch.key]; !earlier {
				c.carried[o.watch.key] = seq
			}
		})
	}
}

func (c *core) carries(key fingerprint, token broadcast.Token) bool {
	if token.Writer != c.writer {
		return false
	}
	from, found := c.carried[key]
	return found && token.Seq >= from
}

// unreadAdds visits, in the order sent, the adds that await a verdict.
func (l *lane) unreadAdds(visit func(o *op, seq uint64)) {
	for _, f := range l.flights {
		for _, o := range f.ops {
			if o.action == broadcast.Add && !o.call.settling {
				visit(o, f.seq)
			}
		}
	}
}

// giveUpAdd keeps the wins of a failed call for the next Add, unless their IDs
// were forgotten in the meantime. After an interruption, it must precede the replay.
func (c *core) giveUpAdd(k *call) {
	for i := range k.ops {
		o := &k.ops[i]
		if !o.result || !o.watch.present || o.watch.generation != o.generation {
			continue
		}
		if k.epoch == c.epoch {
			c.untold.add(o.watch.key)
		} else {
			c.carried[o.watch.key] = 0
		}
	}
	c.leave(k)
}
