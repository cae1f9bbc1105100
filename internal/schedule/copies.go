package schedule

// follow makes t a copy of the task that has its ID in hand, and reports false if none has.
func (s *Scheduler[V]) follow(t *Task[V]) bool {
	original := s.originals[t.id]
	if original == nil {
		return false
	}
	t.state, t.original, original.copies = copying, original, append(original.copies, t)
	if original.state == accepted {
		s.letPass(t)
	} else {
		s.review(t.lane)
	}
	return true
}

// letPass keeps a copy whose original was accepted from holding up its lane.
func (s *Scheduler[V]) letPass(t *Task[V]) {
	if s.options.RunCopies {
		t.state, t.original, t.id, t.repeat = waiting, nil, "", true
		s.review(t.lane)
		return
	}
	t.state = aside
	s.leave(t)
}

// endOriginal drops t's copies if its ID is stored, and else gives them their own turns.
func (s *Scheduler[V]) endOriginal(t *Task[V], stored bool) {
	if s.originals[t.id] == t {
		delete(s.originals, t.id)
	}
	for _, c := range t.copies {
		switch {
		case c.original != t:
		case c.state == aside && stored:
			c.state, c.original = removed, nil
			s.due = append(s.due, Step[V]{Action: Drop, Task: c, Original: t})
		default:
			c.state, c.original = waiting, nil
			s.enter(c)
			s.review(c.lane)
		}
	}
	t.copies = nil
}
