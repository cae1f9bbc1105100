package doctor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// The present rate is that of the last samplePeriod, or of as much of it as these bounds allow.
const (
	samplePeriod  = 10 * time.Minute
	sampleOffsets = 100_000
	sampleIDs     = 2_000_000
	// shortestSpan keeps a burst that has only just begun from counting as an endless rate.
	shortestSpan = 10 * time.Second

	// shortestWindow is the horizon under which a replica warns, too.
	shortestWindow = time.Minute
)

// sample is what the end of the topic holds.
type sample struct {
	lanes []lane
	until time.Time
	ids   int

	unreadable      int
	firstUnreadable broadcast.Record
}

// lane is one partition's part of a sample.
type lane struct {
	since time.Time // zero until the first record, unless the whole period is covered
	adds  int
}

var errSampleFull = errors.New("the sample is full")

func takeSample(ctx context.Context, topic *broadcast.Topic, now time.Time) (*sample, error) {
	starts, err := topic.Starts(ctx)
	if err != nil {
		return nil, err
	}
	from, err := topic.OffsetsAt(ctx, now.Add(-samplePeriod))
	if err != nil {
		return nil, err
	}
	ends, err := topic.Ends(ctx)
	if err != nil {
		return nil, err
	}
	s := &sample{lanes: make([]lane, len(ends)), until: now}
	for p, end := range ends {
		if bound := end - sampleOffsets/int64(len(ends)); from[p] < bound {
			from[p] = bound
		} else if from[p] > starts[p] { // the partition is older than the period
			s.lanes[p].since = now.Add(-samplePeriod)
		}
	}
	if err := topic.Read(ctx, from, ends, s.take); err != nil && !errors.Is(err, errSampleFull) {
		return nil, err
	}
	return s, nil
}

func (s *sample) take(records []broadcast.Record) error {
	for _, r := range records {
		l := &s.lanes[r.Partition]
		if l.since.IsZero() {
			l.since = r.Time
		}
		if r.Time.After(s.until) {
			s.until = r.Time
		}
		switch r.Action {
		case broadcast.Add:
			l.adds += len(r.IDs)
		case broadcast.Unreadable:
			if s.unreadable++; s.unreadable == 1 {
				s.firstUnreadable = r
			}
		}
		if s.ids += len(r.IDs); s.ids >= sampleIDs {
			s.until = r.Time
			return errSampleFull
		}
	}
	return nil
}

// rate returns the IDs added per second.
func (s *sample) rate() (perSecond float64) {
	for _, l := range s.lanes {
		span := s.until.Sub(l.since)
		if s.ids < sampleOffsets/4 { // a larger sample is no accident, however short
			span = max(span, shortestSpan)
		}
		perSecond += float64(l.adds) / max(span, time.Millisecond).Seconds()
	}
	return perSecond
}

func (e *exam) checkRecords(s *sample) {
	if first := s.firstUnreadable; s.unreadable > 0 {
		e.add("records", Warning, fmt.Sprintf("replicas skip %d of the recent records, such as partition %d, offset %d: %v",
			s.unreadable, first.Partition, first.Offset, first.Err),
			"check that this is the state topic, and that only seenlog and Camel write to it")
	}
}

func (e *exam) checkWindow(rate float64, settings broadcast.Settings) {
	if rate == 0 {
		e.add("window", Unknown, fmt.Sprintf("no ID was added in the last %v, so there is no rate", samplePeriod), "run doctor again under load")
		return
	}
	capacity, ttl := e.window.Capacity, e.window.TTL
	seconds := float64(capacity) / rate
	e.report.IDsPerSecond, e.report.WindowSeconds = rate, seconds
	message := fmt.Sprintf("at %.2f IDs a second, a capacity of %d lasts %.0f s", rate, capacity, seconds)

	wanted := ttl
	if ttl == 0 {
		wanted = shortestWindow
	}
	fix := fmt.Sprintf("raise the capacity of every replica: %v takes %.0f at this rate", wanted, math.Ceil(rate*wanted.Seconds()))
	switch retention, limited := settings.Retention(); {
	case seconds < min(wanted, shortestWindow).Seconds():
		e.add("window", Fault, message+", so later duplicates get through", fix)
	case seconds < wanted.Seconds():
		e.add("window", Warning, fmt.Sprintf("%s, so IDs are evicted before their TTL of %v", message, ttl), fix)
	case ttl > 0:
		e.ok("window", "%s; the TTL of %v ends the window first", message, ttl)
	case limited && retention.Seconds() < seconds:
		e.ok("window", "%s; after a restart, the retention of %v ends the window first", message, retention)
	default:
		e.ok("window", "%s", message)
	}
}
