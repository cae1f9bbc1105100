//go:build integration

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
)

// table starts a Markdown table whose columns, but for the first, hold numbers.
func table(columns ...string) string {
	return "|" + strings.Join(columns, "|") + "|\n|---|" + strings.Repeat("--:|", len(columns)-1) + "\n"
}

func row(name string, cells ...any) string {
	for _, cell := range cells {
		if d, isDuration := cell.(time.Duration); isDuration {
			cell = fmt.Sprintf("%.1f", d.Seconds())
		}
		name += fmt.Sprint("|", cell)
	}
	return "|" + name + "|\n"
}

func setTable(verdicts []history.SetVerdict) string {
	text := table("Topic", "IDs", "Rejected", "Answered", "In batches", "Clears", "Unknown outcome", "Open to add-6", "Gaps", "New producers", "Rebuilds")
	for i, v := range verdicts {
		var answered int
		for _, count := range v.Answered {
			answered += count
		}
		text += row(setTopics()[i].name, v.IDs, len(v.Illegal)+len(v.Undecided), answered, v.Answered[history.AddBatch], v.Answered[history.Clear],
			v.Unknown, v.Excused, v.Mishaps[history.Gap], v.Mishaps[history.NewProducer], v.Mishaps[history.Rebuild])
	}
	return text
}

func leaseTable(jobs, events history.LeaseVerdict) string {
	line := func(name string, v history.LeaseVerdict) string {
		return row(name, v.IDs, len(v.Lost), len(v.Unexplained), v.Repeats[history.HolderKilled], v.Repeats[history.HolderFrozen],
			v.Repeats[history.LeaseLost]+v.Repeats[history.AddUnstored], v.Spared)
	}
	return table("Work", "IDs", "Lost", "Unexplained repeats", "Holder killed", "Holder frozen", "Holder cut off", "Finished in a shared outage") +
		line("`Do`", jobs) + line("Consumer", events)
}

// recoveryTable gives the seconds from an episode's end to the next success, and
// the longest that a replica went without one.
func recoveryTable(events [][]history.Event, played []history.Fault) string {
	pauseOf := history.Pause(events)
	line := func(name string, played []history.Fault) string {
		if len(played) == 0 {
			return ""
		}
		var recoveries []time.Duration
		var pause time.Duration
		for _, e := range played {
			recoveries, pause = append(recoveries, e.Recovered-e.End), max(pause, pauseOf(e))
		}
		slices.Sort(recoveries)
		return row(name, len(played), recoveries[len(played)/2], slices.Max(recoveries), pause)
	}
	text := table("Episode", "Count", "Median recovery", "Longest recovery", "Longest pause")
	for _, e := range episodes() {
		text += line(e.name, slices.DeleteFunc(slices.Clone(played), func(f history.Fault) bool { return f.Name != e.name }))
	}
	return text + line("All", played)
}
