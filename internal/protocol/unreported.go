package protocol

import (
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// A win is untold if this replica's add came first and no caller learnt of it.
// Every other replica answers false, so the message is lost unless the next Add
// here takes the win. It lasts while the cache or a watch holds the ID.

type keySet map[window.Key]struct{}

func (s keySet) has(key window.Key) bool {
	if len(s) == 0 {
		return false
	}
	_, found := s[key]
	return found
}

func (s keySet) add(key window.Key) {
	s[key] = struct{}{}
}

// take removes a key, and reports whether it was there.
func (s keySet) take(key window.Key) bool {
	found := s.has(key)
	if found {
		delete(s, key)
	}
	return found
}

// leftCache ends the untold win of an ID that no watch holds either.
func (c *Replica) leftCache(key window.Key) {
	if c.unreportedWins.has(key) && c.watches.get(key) == nil {
		c.unreportedWins.take(key)
	}
}

// leftWatches ends the untold win of an ID that the cache does not hold either.
func (c *Replica) leftWatches(key window.Key) {
	if !c.unreportedWins.has(key) {
		return
	}
	if _, cached := c.Window.Peek(key); !cached {
		c.unreportedWins.take(key)
	}
}

// reviewUntold looks at an add before it is applied. One that finds its ID absent
// ends an old win, and may stand for one that no call can see.
func (c *Replica) reviewWin(s subject, at window.Stamp) {
	w := s.watch
	hidden := w != nil && w.hidden != nil
	switch {
	case len(c.unreportedWins) == 0 && !hidden && !s.carried:
	case hidden && w.hidden == s.own: // it was not in the gap, so it gets a verdict
		w.hidden = nil
		c.unreportedWins.take(s.key)
	case w != nil && c.holds(w, at), w == nil && c.Contains(s.key, at):
	case hidden, s.carried:
		c.unreportedWins.add(s.key)
	default:
		c.unreportedWins.take(s.key)
	}
}

// suspectGap notes the adds that a gap may hide. Compaction drops an add in favour
// of a later one, so the next add of that ID may be from a rival that lost to it.
func (c *Replica) suspectGap(partition int32) {
	c.lanes[partition].unreadAdds(func(o *op, _ uint64) {
		if !o.watch.present && o.watch.hidden == nil {
			o.watch.hidden = o
		}
	})
}

// carryUntold keeps the wins, and the adds that may be wins, through a rebuild. The
// replay makes each untold again if it finds this replica's record first.
func (c *Replica) CarryWins() {
	clear(c.carried)
	for key := range c.unreportedWins {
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

func (c *Replica) carries(key window.Key, token record.Token) bool {
	if token.Writer != c.writer {
		return false
	}
	from, found := c.carried[key]
	return found && token.Seq >= from
}

// unreadAdds visits, in the order sent, the adds that await a verdict.
func (l *lane) unreadAdds(visit func(o *op, seq uint64)) {
	for _, f := range l.sent {
		for _, o := range f.ops {
			if o.action == record.Add && !o.call.settling {
				visit(o, f.seq)
			}
		}
	}
}

// giveUpAdd keeps the wins of a failed call for the next Add, unless their IDs
// were forgotten in the meantime. After an interruption, it must precede the replay.
func (c *Replica) GiveUpAdd(k *Call) {
	for i := range k.ops {
		o := &k.ops[i]
		if !o.result || !o.watch.present || o.watch.generation != o.generation {
			continue
		}
		if k.Epoch == c.Epoch {
			c.unreportedWins.add(o.watch.key)
		} else {
			c.carried[o.watch.key] = 0
		}
	}
	c.Leave(k)
}
