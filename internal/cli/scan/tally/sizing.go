package tally

import "time"

// What an ID costs an exactly-once relay, in bytes, as docs/reference/relay.md has it under "Sizing".
const (
	diskPerID     = 30
	memoryPerID   = 2.1
	memoryBeside  = 450e6
	topicPerClaim = 17
)

// Sizing is what one relay needs that holds every ID for a TTL, at the mean rate of what was read.
type Sizing struct {
	TTL                 time.Duration
	IDs                 int64
	Memory, Disk, Topic int64 // in bytes
}

// Span is the time from the first record to the last.
func (r Report) Span() time.Duration { return r.Latest.Sub(r.Earliest) }

// TTL returns a round time that is at least twice as long as any duplicate was late, or 0 if there was none.
func (r Report) TTL() time.Duration {
	if len(r.Histogram) == 0 {
		return 0
	}
	for _, round := range []time.Duration{time.Hour, 6 * time.Hour, day, 3 * day} {
		if round >= 2*r.Most {
			return round
		}
	}
	const week = 7 * day
	return (2*r.Most + week - 1).Truncate(week)
}

// Size reports false if the records span less than a second, which gives no rate.
func (r Report) Size(ttl time.Duration) (Sizing, bool) {
	if r.Span() < time.Second {
		return Sizing{}, false
	}
	// An ID is held for up to an eighth more than its TTL.
	spans := ttl.Seconds() * 9 / 8 / r.Span().Seconds()
	ids, claims := float64(r.IDs)*spans, float64(r.IDs+r.Duplicates)*spans
	return Sizing{
		TTL: ttl, IDs: int64(ids), Memory: int64(memoryBeside + memoryPerID*ids), Disk: int64(diskPerID * ids), Topic: int64(topicPerClaim * claims),
	}, true
}
