package broadcast

// mergeBudget is roughly how many bytes of records may wait for slower
// partitions before the faster ones are paused. At worst twice that waits.
const mergeBudget = 48 << 20

// merger interleaves partitions by timestamp, keeping each in offset order. It
// does no I/O.
type merger struct {
	lanes  []lane
	weight int
}

type lane struct {
	queue  []Record
	head   int
	weight int
	// complete means that nothing more need be waited for.
	complete bool
}

func (l *lane) empty() bool {
	return l.head == len(l.queue)
}

func (m *merger) push(r Record) {
	l := &m.lanes[r.Partition]
	if l.head > len(l.queue)/2 { // reuse the drained front
		kept := copy(l.queue, l.queue[l.head:])
		clear(l.queue[kept:])
		l.queue, l.head = l.queue[:kept], 0
	}
	l.queue = append(l.queue, r)
	l.weight += weigh(&r)
	m.weight += weigh(&r)
}

// drain appends the records whose turn has surely come, until out is full.
func (m *merger) drain(out []Record) []Record {
	for len(out) < cap(out) {
		l := m.earliest()
		if l == nil {
			break
		}
		r := &l.queue[l.head]
		l.head++
		l.weight -= weigh(r)
		m.weight -= weigh(r)
		out = append(out, *r)
	}
	return out
}

// earliest is nil while a partition that has more to come has nothing queued.
func (m *merger) earliest() (earliest *lane) {
	for i := range m.lanes {
		switch l := &m.lanes[i]; {
		case l.empty() && !l.complete:
			return nil
		case l.empty():
		case earliest == nil, l.queue[l.head].Time.Before(earliest.queue[earliest.head].Time):
			earliest = l
		}
	}
	return earliest
}

// crowded reports whether a partition is so far ahead that it should be paused.
func (m *merger) crowded(partition int) bool {
	return m.weight > mergeBudget && m.lanes[partition].weight > mergeBudget/len(m.lanes)
}

// weigh estimates the bytes that a record holds.
func weigh(r *Record) int {
	const recordSize, stringSize, attachmentSize = 152, 16, 96
	weight := recordSize
	for _, id := range r.IDs {
		weight += stringSize + len(id)
	}
	for i := range r.Attachments {
		weight += attachmentSize + len(r.Attachments[i].Result)
	}
	return weight
}
