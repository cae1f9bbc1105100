//go:build integration

package chaos

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
)

// recoveryTable gives, in Markdown, the seconds from a fault's end to the next
// success, and the longest that a replica went without one.
func recoveryTable(events []history.Event, faults []history.Fault) string {
	pauses := history.Pauses(events, faults)
	var table strings.Builder
	table.WriteString("|Fault|Count|Median|p99|Max|Longest pause|\n|---|--:|--:|--:|--:|--:|\n")
	row := func(name string, includes func(history.Fault) bool) {
		var recoveries []time.Duration
		var pause time.Duration
		for i, f := range faults {
			if includes(f) {
				recoveries, pause = append(recoveries, f.Recovered-f.End), max(pause, pauses[i])
			}
		}
		slices.Sort(recoveries)
		rank := func(share float64) float64 {
			return recoveries[int(math.Ceil(share*float64(len(recoveries))))-1].Seconds()
		}
		if len(recoveries) > 0 {
			fmt.Fprintf(&table, "|%s|%d|%.2f|%.2f|%.2f|%.1f|\n", name, len(recoveries), rank(0.5), rank(0.99), rank(1), pause.Seconds())
		}
	}
	for _, kind := range faultKinds() {
		row(kind.name, func(f history.Fault) bool { return f.Name == kind.name })
	}
	row("all", func(history.Fault) bool { return true })
	return table.String()
}
