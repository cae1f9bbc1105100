package inbox

import (
	"slices"
	"testing"
	"time"
)

const day = 24 * time.Hour

// pastOf takes how long replicas ran and how long they stood, in turns, from now backwards.
func pastOf(now time.Time, turns ...time.Duration) history {
	var stops []stop
	at := now
	for turn := range slices.Chunk(turns, 2) {
		to := at.Add(-turn[0])
		at = to.Add(-turn[1])
		stops = append(stops, stop{at, to})
	}
	slices.Reverse(stops)
	return newHistory(now, stops)
}

func TestTheLongestStopsDoNotAgeAnID(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	times := func(n int, ran, stood time.Duration) []time.Duration {
		return slices.Repeat([]time.Duration{ran, stood}, n)
	}
	for name, c := range map[string]struct {
		past history
		kept time.Duration
	}{
		"no stop":                      {pastOf(now), 7 * day},
		"just after a long stop":       {pastOf(now, 0, 30*day), 37 * day},
		"six days after it":            {pastOf(now, 6*day, 30*day), 37 * day},
		"a retention after it":         {pastOf(now, 7*day, 30*day), 7 * day},
		"a failed start amid it":       {pastOf(now, 0, 30*day, time.Second, 30*day), 67 * day},
		"many restarts after it":       {pastOf(now, append(times(100, 0, time.Hour), 0, 30*day)...), 37*day + 9*time.Hour},
		"a minute each day":            {pastOf(now, times(400, time.Minute, day-time.Minute)...), 17*day - 10*time.Minute},
		"a minute each month":          {pastOf(now, times(40, time.Minute, 30*day)...), 307 * day},
		"a short stop after long ones": {pastOf(now, append(times(1, 0, 8*day), times(40, 0, 30*day)...)...), 8*day + 9*30*day + 7*day},
		"stops that overlap":           {newHistory(now, []stop{{now.Add(-3 * day), now}, {now.Add(-2 * day), now.Add(-day)}}), 10 * day},
		"a stop in the future":         {pastOf(now, -2*day, day), 7 * day},
	} {
		if kept := now.Sub(c.past.cutoff(7 * day)); kept != c.kept {
			t.Errorf("%s: IDs are kept for %s, want %s", name, kept, c.kept)
		}
	}
}
