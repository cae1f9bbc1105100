package doctor

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

// shortestWindow is the horizon under which a replica warns, too.
const shortestWindow = time.Minute

// need is a window that the replicas should have, and how bad it is to fall short.
type need struct {
	length time.Duration
	level  Level
	words  string
}

func (s Setup) need() need {
	if s.Window > 0 {
		return need{s.Window, Fault, fmt.Sprintf("the window of %v that is needed", s.Window)}
	}
	return need{s.MaxPollInterval, Warning, fmt.Sprintf(
		"the %v after which a rebalance can redeliver (max.poll.interval.ms; --window states another need)", s.MaxPollInterval)}
}

// checkWindow holds each of the three limits against the need.
func (e *exam) checkWindow(rate float64, settings broadcast.Settings) {
	need, ttl := e.setup.need(), e.setup.TTL
	if ttl > 0 && ttl < need.length {
		e.add("window", need.level, fmt.Sprintf("the TTL of %v is less than %s", ttl, need.words),
			fmt.Sprintf("raise the TTL of every replica to %v or more", need.length))
	}
	if retention, _ := settings.Retention(); !settings.Keeps(need.length) {
		e.add("window", need.level, fmt.Sprintf("a restart remembers only the retention of %v, less than %s", retention, need.words),
			e.alter(e.retentionSetting()))
	}
	if e.setup.OnDisk {
		e.checkDisk(rate, settings)
		return
	}
	if rate == 0 {
		e.add("window", Unknown, fmt.Sprintf("no ID was added in the last %v, so there is no rate", samplePeriod), "run doctor again under load")
		return
	}
	e.checkCapacity(rate, settings)
}

// checkDisk says what a state directory comes to, since only time ends its window.
func (e *exam) checkDisk(rate float64, settings broadcast.Settings) {
	// An ID takes 27 bytes, and stays for up to an eighth of the TTL more.
	const bytesPerID = 27 * 9.0 / 8
	retention, limited := settings.Retention()
	if e.setup.TTL == 0 && !limited {
		e.add("window", Warning, "there is no TTL and no known retention, so a state directory grows without end", "give a TTL to every replica, and to commands that have a --state-dir")
		return
	}
	length := cmp.Or(e.setup.TTL, retention)
	e.report.IDsPerSecond, e.report.WindowSeconds = rate, length.Seconds()
	e.ok("window", "a state directory keeps each ID for %v; at %.2f IDs a second, that takes %.0f MiB besides digests and results",
		length, rate, math.Ceil(rate*length.Seconds()*bytesPerID/(1<<20)))
}

func (e *exam) checkCapacity(rate float64, settings broadcast.Settings) {
	need, capacity, ttl := e.setup.need(), e.setup.Capacity, e.setup.TTL
	seconds := float64(capacity) / rate
	e.report.IDsPerSecond, e.report.WindowSeconds = rate, seconds
	message := fmt.Sprintf("at %.2f IDs a second, a capacity of %d lasts %.0f s", rate, capacity, seconds)

	least := min(shortestWindow, cmp.Or(ttl, shortestWindow), cmp.Or(e.setup.Window, shortestWindow))
	wanted := max(need.length, ttl, least)
	fix := fmt.Sprintf("give every replica a state directory (Dir, --state-dir), or raise the capacity: %v takes %.0f at this rate", wanted, math.Ceil(rate*wanted.Seconds()))
	switch retention, limited := settings.Retention(); {
	case seconds < least.Seconds():
		e.add("window", Fault, message+", so later duplicates get through", fix)
	case seconds < need.length.Seconds():
		e.add("window", need.level, message+", less than "+need.words, fix)
	case seconds < ttl.Seconds():
		e.add("window", Warning, fmt.Sprintf("%s, so IDs are evicted before their TTL of %v", message, ttl), fix)
	case ttl > 0:
		e.ok("window", "%s; the TTL of %v ends the window first", message, ttl)
	case limited && retention.Seconds() < seconds:
		e.ok("window", "%s; after a restart, the retention of %v ends the window first", message, retention)
	default:
		e.ok("window", "%s", message)
	}
}
