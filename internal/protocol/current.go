package protocol

import (
	"slices"
	"time"
)

// TrustPeriod is how long after it was last known to be current the cache may answer by itself.
const TrustPeriod = 10 * time.Second

// ConfirmCurrent notes that everything written before a time has been applied.
func (c *Replica) ConfirmCurrent(asOf time.Duration) {
	c.currentAsOf = max(c.currentAsOf, asOf)
}

// Trusted reports whether the cache may answer without a Sync.
func (c *Replica) Trusted(now time.Duration) bool {
	return c.following && !c.cfg.Strict && now < c.currentAsOf+TrustPeriod
}

// CatchingUp reports whether the writes under way lack only the reader, and it is
// on its way: wherever one waits, the oldest is acknowledged and a record came lately.
func (c *Replica) CatchingUp(now, patience time.Duration) bool {
	for i := range c.partitions {
		p := &c.partitions[i]
		oldest := slices.IndexFunc(p.sent, func(s sentRecord) bool { return !s.failed })
		if oldest >= 0 && (!p.sent[oldest].acked || now-p.readAt >= patience) || oldest < 0 && len(p.queue) > 0 {
			return false
		}
	}
	return c.pending > 0
}
