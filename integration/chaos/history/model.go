package history

import (
	"math/big"
	"time"

	"github.com/anishathalye/porcupine"
)

// replicaSet has a bit for each process that deals with an ID.
type replicaSet uint64

func (s replicaSet) has(replica replicaSet) bool { return s&replica != 0 }

// call is an Add, Remove or Contains of one ID, a Clear, or a Rebuild.
type call struct {
	key     uint32
	kind    Kind
	result  Result // True, False, Unknown or Failed
	process uint16
	// returned is Never if the process died first.
	began, returned time.Duration
	// effect is when it may take effect. An answer from memory can be older than
	// its call, and a record of unknown outcome can land after it.
	effect span
	// readUpTo is how current its replica surely was when it began, and read is by
	// when that had read its record.
	readUpTo, read time.Duration

	// index is its place in the ID's history, and replica its process's bit.
	index   int
	replica replicaSet

	// hiddenFrom are the replicas that may have skipped its record.
	hiddenFrom replicaSet
	// afterFailure says that an Add of the ID that failed on this replica had begun,
	// and besideFailure that one was under way, and so may have been holding a win.
	afterFailure, besideFailure bool
	// doubtful says that its replica may by now have lost track of what it owes.
	doubtful bool

	// tracked is set where some calls are backdated. Those list the calls that were
	// over when they began, by index.
	tracked                bool
	ownEarlier, allEarlier *big.Int

	// stamp bounds its record's timestamp, where IDs leave the window.
	stamp span
	// An add from before expiring or crowded may be forgotten, and one from before expired must be.
	expiring, crowded, expired time.Duration
}

func (c *call) answered() bool { return c.result == True || c.result == False }

// facts is one way that things can stand with an ID.
type facts struct {
	present bool
	// stamp bounds the timestamp of its last add record.
	stamp span
	// owes are the replicas whose failed Add won, so that their next must return
	// true. mayOwe are those whose next is free to.
	owes, mayOwe replicaSet
}

type state struct {
	facts
	// done has the calls so far. Porcupine compares only states that agree on them.
	done *big.Int
}

// setModel is one ID's specification.
func setModel() porcupine.Model {
	model := porcupine.NondeterministicModel{
		Init:  func() []any { return []any{state{done: new(big.Int)}} },
		Equal: func(a, b any) bool { return a.(state).facts == b.(state).facts },
		Step: func(before, input, _ any) (after []any) {
			s, c := before.(state), input.(*call)
			if !s.follows(c.ownEarlier) {
				return nil
			}
			outcomes := s.step(c, s.follows(c.allEarlier))
			if c.tracked {
				s.done = new(big.Int).SetBit(s.done, c.index, 1)
			}
			for _, f := range outcomes {
				after = append(after, state{f, s.done})
			}
			return after
		},
	}
	return model.ToModel()
}

func (s state) follows(calls *big.Int) bool {
	return calls == nil || new(big.Int).AndNot(calls, s.done).Sign() == 0
}

// mayFind and mayMiss report whether a call's replica can take the ID to be present, or absent.
func (f facts) mayFind(c *call) bool { return f.present && f.stamp.to >= c.expired }
func (f facts) mayMiss(c *call) bool {
	return !f.present || f.stamp.from <= max(c.expiring, c.crowded)
}

// step returns each way that things can stand after a call, and none if its result
// is impossible here. current is false if the call is placed before it began.
func (f facts) step(c *call, current bool) []facts {
	truthful := c.result == True && f.mayFind(c) || c.result == False && f.mayMiss(c)
	// A replica that skips the record does not learn that its win was undone.
	removed := facts{mayOwe: (f.owes | f.mayOwe) & c.hiddenFrom}
	switch {
	case c.kind == Contains:
		return only(f, truthful)
	case c.kind == Rebuild:
		return []facts{f.doubting(c.replica)}
	case c.kind != Add && c.result == Unknown:
		return []facts{f, removed}
	case c.kind != Add:
		return only(removed, truthful || c.kind == Clear)
	case c.result == True:
		return f.addTrue(c, current)
	case c.result == False:
		return f.addFalse(c)
	default:
		return append(f.landed(c), f)
	}
}

// addTrue is a win, or the report of one that is owed.
func (f facts) addTrue(c *call, current bool) []facts {
	won := facts{present: true, stamp: c.stamp, mayOwe: (f.owes | f.mayOwe) &^ c.replica}
	owed := f.owes.has(c.replica) || c.doubtful && f.mayOwe.has(c.replica)
	return append(only(won, current && f.mayMiss(c)), only(f.settling(c.replica), owed && f.mayFind(c))...)
}

// addFalse is a hit, or a record that lost a race and so extends the TTL.
func (f facts) addFalse(c *call) []facts {
	if !f.mayFind(c) {
		return nil
	}
	hit := !f.mayMiss(c) && f.stamp.to <= c.readUpTo
	if f.mayMiss(c) { // a win is forgotten with its cache entry
		f = f.doubting(c.replica)
	}
	if !hit {
		f.stamp.to = max(f.stamp.to, c.stamp.to)
	}
	if c.besideFailure {
		return []facts{f}
	}
	return only(f.settling(c.replica), !f.owes.has(c.replica))
}

// landed is a failed Add whose record was stored. A gap can hide its win, or the rival that it lost to.
func (f facts) landed(c *call) []facts {
	hidden := c.hiddenFrom.has(c.replica)
	if f.mayFind(c) {
		if hidden || f.mayMiss(c) {
			f.mayOwe |= c.replica
		}
		f.stamp.to = max(f.stamp.to, c.stamp.to)
		return []facts{f}
	}
	if f.present { // it has expired, and its wins with it
		f = facts{}
	}
	won := facts{present: true, stamp: c.stamp, owes: c.replica, mayOwe: f.mayOwe}
	// The gap need not have hidden anything, and may come only after the win was reported.
	return append(only(won.doubting(c.replica), hidden), won)
}

func (f facts) doubting(replica replicaSet) facts {
	f.owes, f.mayOwe = f.owes&^replica, f.mayOwe|f.owes&replica
	return f
}

func (f facts) settling(replica replicaSet) facts {
	f.owes, f.mayOwe = f.owes&^replica, f.mayOwe&^replica
	return f
}

func only(f facts, possible bool) []facts {
	if !possible {
		return nil
	}
	return []facts{f}
}
