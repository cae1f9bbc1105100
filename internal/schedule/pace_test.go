package schedule

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// simulate runs every event twice in virtual time, and returns how long that took and the longest
// that a lease waited for its work.
func simulate(slots int, keys []string, work, roundTrip time.Duration) (took, longestIdle time.Duration) {
	s := New[string](Options{Slots: slots})
	for i, key := range keys {
		id := fmt.Sprint(i)
		s.Add(id, key, id)
		s.Add(id, key, id)
	}
	var now time.Duration
	agenda := map[time.Duration][]func(){}
	after := func(wait time.Duration, f func()) { agenda[now+wait] = append(agenda[now+wait], f) }
	stored := map[string]bool{}
	for {
		s.Tick(now)
		for step, ok := s.Next(now); ok; step, ok = s.Next(now) {
			switch t := step.Task; {
			case step.Action == Claim && stored[t.Value]:
				s.Remove(t, true)
			case step.Action == Claim:
				after(roundTrip, func() { s.Granted(t, now) })
			case step.Action == Start:
				after(work, func() { s.Returned(t, true, now) })
				after(work+roundTrip, func() { stored[t.Value] = true; s.Remove(t, true) })
			case step.Action == GiveBack:
				s.Rest(t)
				s.Retry(t)
			}
		}
		if len(agenda) == 0 {
			return now, longestIdle
		}
		now = slices.Min(slices.Collect(maps.Keys(agenda)))
		for t := range s.unstarted {
			if t.state == leased {
				longestIdle = max(longestIdle, now-t.since)
			}
		}
		for _, f := range agenda[now] {
			f()
		}
		delete(agenda, now)
	}
}

func TestRoundTripsHideBehindWorkAndLeasesStartSoon(t *testing.T) {
	const slots, events, work, roundTrip = 32, 2000, 20 * time.Millisecond, 20 * time.Millisecond
	for _, skew := range []float64{1, 10, 100} { // from one busy key that sets the limit, to the slots that do
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, skew, 999)
		keys, counts := make([]string, events), map[string]int{}
		for i := range keys {
			keys[i] = fmt.Sprint(zipf.Uint64())
			counts[keys[i]]++
		}
		limit := work * time.Duration(max(events/slots, slices.Max(slices.Collect(maps.Values(counts)))))
		took, idle := simulate(slots, keys, work, roundTrip)
		if share := float64(limit) / float64(took); share < 0.85 || share > 1 || idle > 2*horizon {
			t.Errorf("skew %v: %.2f of the limit, and a lease waited %s", skew, share, idle)
		}
	}
}

func TestSlowWorkIsNotClaimedAheadAndSlowClaimsArePassed(t *testing.T) {
	s := New[int](Options{Slots: 2})
	for i := range 2 * mostStalled {
		s.Add(i, "", "")
	}
	claims := func(now time.Duration) (n int) {
		s.Tick(now)
		for _, ok := s.Next(now); ok; _, ok = s.Next(now) {
			n++
		}
		return n
	}
	if first, soon, later := claims(0), claims(horizon-1), claims(horizon); first != 2 || soon != 0 || later != 2 {
		t.Errorf("claimed %d, %d and %d; want 2, 0 and 2", first, soon, later)
	}
	for i := range mostStalled {
		claims(time.Duration(i+2) * horizon)
	}
	if len(s.unstarted) != mostStalled+2 {
		t.Errorf("%d claims are open", len(s.unstarted))
	}
}
