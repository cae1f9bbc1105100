package window

import "time"

// Clock tells the log's time from the replica's monotonic one, whatever this
// machine's wall clock says. Each partition has its own, as its leader stamps its records.
type Clock struct {
	// offsets are what to add to the monotonic time, and guess serves until a partition has one.
	offsets []Stamp
	guess   Stamp
}

func offset(at Stamp, now time.Duration) Stamp {
	return at - Stamp(now.Milliseconds())
}

// Now returns the stamp that a record written now would get.
func (c *Clock) Now(partition int32, now time.Duration) Stamp {
	if int(partition) < len(c.offsets) {
		return c.offsets[partition] + Stamp(now.Milliseconds())
	}
	return c.guess + Stamp(now.Milliseconds())
}

// Before takes a stamp that was given before now, which can only move the clock on.
func (c *Clock) Before(partition int32, at Stamp, now time.Duration) {
	for len(c.offsets) <= int(partition) {
		c.offsets = append(c.offsets, c.guess)
	}
	c.offsets[partition] = max(c.offsets[partition], offset(at, now))
}

// Between takes a stamp that was given between two times, which can also set it back.
func (c *Clock) Between(partition int32, at Stamp, from, now time.Duration) {
	c.Before(partition, at, now)
	c.offsets[partition] = min(c.offsets[partition], offset(at, from))
}
