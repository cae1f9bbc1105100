package protocol

import "time"

// GapMayHide reports whether offsets that are found missing now may have held a
// record. They were written since the replica was last current, so within the
// compaction lag they are a transaction's markers or aborted records. Half of the
// lag is kept back for clocks, and for records that a transaction held up.
func (c *Replica) GapMayHide(now time.Duration) bool {
	return !c.following || now-c.currentAsOf >= c.topic.CompactionLag/2
}

func (c *Replica) applyGap(partition int32, now time.Duration) {
	if c.GapMayHide(now) {
		c.failAtGap(&c.partitions[partition])
	}
}

// failAtGap fails the records that a gap may hide, or whose rivals it may. Compaction
// drops an add in favour of a later one, so the next add of that ID may be from a
// rival that lost to ours.
func (c *Replica) failAtGap(p *partition) {
	undecidedAdds(p.sent, func(o *write, _ uint64) {
		if !o.watch.present && o.watch.hidden == nil {
			o.watch.hidden = o
		}
	})
	c.failSent(p, ErrGap)
}

func (o *write) unhide() {
	if o.watch != nil && o.watch.hidden == o {
		o.watch.hidden = nil
	}
}
