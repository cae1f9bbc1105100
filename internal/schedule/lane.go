package schedule

import (
	"container/heap"
	"container/list"
)

// lane holds the tasks of one key that have yet to be accepted, oldest first.
type lane[V any] struct {
	tasks   list.List
	running bool // not always its first: an accepted task can come back
}

// nextToStart returns the task whose turn it is, if that has its lease.
func (l *lane[V]) nextToStart() *Task[V] {
	if l == nil || l.running || l.tasks.Len() == 0 {
		return nil
	}
	if first := l.tasks.Front().Value.(*Task[V]); first.state == leased {
		return first
	}
	return nil
}

// nextToClaim returns the first task that is waiting, if at most depth are to run before it and
// nothing holds them up.
func (l *lane[V]) nextToClaim(depth int) *Task[V] {
	if l == nil {
		return nil
	}
	const mostCopies = 4 * deepest // keeps the search short
	before, copies := 0, 0
	for e := l.tasks.Front(); e != nil && before <= depth && copies <= mostCopies; e = e.Next() {
		switch t := e.Value.(*Task[V]); {
		case t.state == waiting && (before == 0 || !t.late):
			return t
		case t.state == claiming && !t.stalled, t.state == leased, t.state == running:
			before++
		case t.state == copying && t.original.lane == l:
			copies++
		default:
			return nil
		}
	}
	return nil
}

// enter puts a task in its place in its lane, unless it is there.
func (s *Scheduler[V]) enter(t *Task[V]) {
	if t.lane != nil {
		return
	}
	if t.lane = s.lanes[t.key]; t.lane == nil {
		t.lane = new(lane[V])
		if t.key != "" {
			s.lanes[t.key] = t.lane
		}
	}
	tasks := &t.lane.tasks
	if last := tasks.Back(); last == nil || last.Value.(*Task[V]).seq < t.seq {
		t.place = tasks.PushBack(t)
		return
	}
	next := tasks.Front()
	for next.Value.(*Task[V]).seq < t.seq {
		next = next.Next()
	}
	t.place = tasks.InsertBefore(t, next)
}

// leave takes a task out of its lane, if it is there.
func (s *Scheduler[V]) leave(t *Task[V]) {
	l := t.lane
	if l == nil {
		return
	}
	l.tasks.Remove(t.place)
	t.lane, t.place = nil, nil
	if l.tasks.Len() == 0 {
		delete(s.lanes, t.key)
	}
	s.review(l)
}

// review queues what has become due in a lane.
func (s *Scheduler[V]) review(l *lane[V]) {
	if t := l.nextToStart(); t != nil && !t.toStart {
		t.toStart = true
		heap.Push(&s.toStart, t)
	}
	if t := l.nextToClaim(s.depth()); t != nil && !t.toClaim {
		t.toClaim = true
		heap.Push(&s.toClaim, t)
	}
}
