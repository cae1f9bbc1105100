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

// CatchingUp reports whether the reader is on its way to the writes that wait for it,
// and no partition is stuck, with an old write that is unacknowledged or no record of late.
func (c *Replica) CatchingUp(now, patience time.Duration) (advancing bool) {
	for i := range c.partitions {
		p := &c.partitions[i]
		oldest := slices.IndexFunc(p.sent, func(s sentRecord) bool { return !s.failed })
		if oldest < 0 {
			continue
		}
		recent := now-p.sent[oldest].sentAt < patience/2
		if now-p.readAt < patience && (recent || p.sent[oldest].acked) {
			advancing = true
		} else if !recent {
			return false
		}
	}
	return advancing
}
