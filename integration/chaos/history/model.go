package history

import (
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// call is an Add, Remove or Contains of one ID.
type call struct {
	kind    Kind
	result  Result // True, False or Unknown
	process uint16
	// returned is Never if the process died first.
	began, returned time.Duration

	// The rest is set only for an Add of unknown outcome.

	// bit tells it from the ID's other such Adds.
	bit uint64
	// gapAt is when its replica next met a gap. A rebuild counts, as it reads a compacted log.
	gapAt time.Duration
}

// state is what the replicas together know of one ID.
type state struct {
	present bool
	// untold is the failed Add that made the ID present. Its replica owes a true.
	untold *call
	// told has the bits of the failed Adds for which a true was given.
	told uint64
}

// setModel is one ID's specification, given its Adds of unknown outcome.
//
// A call of unknown outcome never returns, as far as the checker knows, so it may
// take effect at any later time, or after everything else, which is not at all.
func setModel(unknownAdds []*call) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return state{} },
		Step: func(before, input, _ any) (bool, any) {
			return before.(state).step(input.(*call), unknownAdds)
		},
	}
}

func (s state) step(c *call, unknownAdds []*call) (legal bool, next state) {
	truthful := (c.result == True) == s.present
	switch c.kind {
	case Contains:
		return truthful, s
	case Remove:
		return truthful || c.result == Unknown, state{told: s.told}
	default:
		return s.add(c, unknownAdds)
	}
}

func (s state) add(c *call, unknownAdds []*call) (legal bool, next state) {
	owed := s.untold != nil && s.untold.process == c.process
	switch {
	case c.result == Unknown:
		if !s.present || owed { // it may have taken the flag, and then failed too
			s.present, s.untold = true, c
		}
		return true, s
	case c.result == False:
		return s.present && (!owed || s.untold.mayBeUnflaggedFor(c)), s
	case !s.present:
		s.present = true
		return true, s
	case owed && s.told&s.untold.bit == 0:
		s.told, s.untold = s.told|s.untold.bit, nil
		return true, s
	}

	// A gap can hide the rival that a failed Add lost to, or the Remove that
	// undid its win. Its replica then gives one true that it does not owe.
	i := slices.IndexFunc(unknownAdds, func(failed *call) bool {
		return failed.process == c.process && failed.gapAt <= c.returned && s.told&failed.bit == 0
	})
	if i >= 0 {
		s.told |= unknownAdds[i].bit
	}
	return i >= 0, s
}

// mayBeUnflaggedFor reports whether a later Add on the same replica may find no
// flag for this one's win: it had not failed yet, or a gap hid its record.
func (c *call) mayBeUnflaggedFor(later *call) bool {
	return later.began <= c.returned || c.gapAt <= later.returned
}
