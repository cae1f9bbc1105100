package window

// A cohort is the entries that one partition gained between two of its clears.
// A clear only marks the cohort, whatever its size. Its nodes are taken back one
// by one when room is needed, by a sweep that goes round the table: so the clears
// of any number of partitions share one pass, and the adds that follow spread it out.
type cohort struct {
	partition, size int32
	cleared         bool
}

// A node's value is its stamp and its cohort's number.
const (
	cohortBits = 20
	maxCohorts = 1 << cohortBits
	maxStamp   = 1<<(64-cohortBits) - 1 // in the year 2527
)

func nodeValue(added Stamp, cohort uint32) uint64 {
	return uint64(min(max(0, added), maxStamp))<<cohortBits | uint64(cohort)
}

type cohorts struct {
	// all[0] is no cohort, as in the value of a free node.
	all     []cohort
	unused  []uint32
	current []uint32 // by partition
	// cleared counts the nodes of cleared cohorts, and sweep is the last node looked at.
	cleared int
	sweep   uint32
}

func (w *Window) cohortOf(i uint32) *cohort {
	return &w.cohorts.all[w.lru.nodes[i].value%maxCohorts]
}

func (w *Window) entry(i uint32) Entry {
	return Entry{Stamp(w.lru.nodes[i].value >> cohortBits), w.cohortOf(i).partition}
}

// enrol counts an entry into its partition's cohort, and returns its node's value.
func (w *Window) enrol(e Entry) uint64 {
	c := &w.cohorts
	for len(c.current) <= int(e.Partition) {
		c.current = append(c.current, 0)
	}
	if c.current[e.Partition] == 0 {
		c.current[e.Partition] = w.newCohort(e.Partition)
	}
	number := c.current[e.Partition]
	c.all[number].size++
	return nodeValue(e.Added, number)
}

func (w *Window) newCohort(partition int32) uint32 {
	c := &w.cohorts
	for len(c.all) == maxCohorts && c.cleared > 0 && len(c.unused) == 0 {
		w.reclaim()
	}
	if len(c.unused) == 0 {
		c.unused, c.all = append(c.unused, uint32(len(c.all))), append(c.all, cohort{})
	}
	number := c.unused[len(c.unused)-1]
	c.unused, c.all[number] = c.unused[:len(c.unused)-1], cohort{partition: partition}
	return number
}

// drop takes a node out of the table and of its cohort.
func (w *Window) drop(i uint32) {
	c, own := &w.cohorts, w.cohortOf(i)
	own.size--
	if own.cleared {
		if c.cleared--; own.size == 0 {
			c.unused = append(c.unused, uint32(w.lru.nodes[i].value%maxCohorts))
		}
	}
	w.lru.remove(i)
}

// reclaim drops the next cleared node. There must be one.
func (w *Window) reclaim() {
	for c := &w.cohorts; ; {
		if c.sweep = c.sweep%w.lru.used + 1; w.cohortOf(c.sweep).cleared {
			w.drop(c.sweep)
			return
		}
	}
}

// Clear forgets the IDs of one partition.
func (w *Window) Clear(partition int32) {
	c := &w.cohorts
	if int(partition) >= len(c.current) || c.all[c.current[partition]].size == 0 {
		return
	}
	own := &c.all[c.current[partition]]
	own.cleared, c.current[partition] = true, 0
	if c.cleared += int(own.size); w.Len() == 0 {
		w.ClearAll()
	}
}

// ClearAll forgets every ID.
func (w *Window) ClearAll() {
	w.lru.purge()
	w.cohorts = cohorts{all: make([]cohort, 1)}
}
