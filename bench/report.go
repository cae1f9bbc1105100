package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
)

// describeRun names the settings and the hardware, as far as the machine tells.
func describeRun(ctx context.Context, opts options) string {
	machine := fmt.Sprintf("%d cores", runtime.NumCPU())
	if cpus, err := cpu.InfoWithContext(ctx); err == nil && len(cpus) > 0 {
		machine += " of " + cpus[0].ModelName
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		machine += fmt.Sprintf(", %.0f GiB", float64(memory.Total)/(1<<30))
	}
	return fmt.Sprintf("Rounds: %d, with turns of %v. Capacity: %s. Machine: %s, %s/%s, %s.",
		opts.rounds, opts.length, grouped(opts.capacity), machine, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// markdown is a table of ratios, then one of the figures behind them.
func markdown(about string, results []result) string {
	var out strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&out, "|%s|\n", strings.Join(cells, "|")) }

	out.WriteString(about + "\n\n")
	line("Work", "Compared with", "seenlog on "+driverNames[0], "seenlog on "+driverNames[1])
	line("---", "---", "--:", "--:")
	for _, r := range results {
		title := r.title
		for _, c := range r.comparisons {
			var speeds [drivers]string
			for i, s := range c.ours {
				if s != nil && s != c.against {
					speeds[i] = times.format(speedUp(s, c.against)) + " as fast"
				}
			}
			line(title, c.against.name, speeds[0], speeds[1])
			title = ""
		}
	}

	out.WriteString("\n")
	line("Work", "Contender", "Median", "Lowest to highest", "p50", "p99")
	line("---", "---", "--:", "--:", "--:", "--:")
	for _, r := range results {
		title := r.title
		for _, s := range r.series {
			var spread, typical, slow string
			if low, high := s.spread(); len(s.samples) > 1 && s.median() > 0 {
				spread = fmt.Sprintf("%+.0f%% to %+.0f%%", 100*(low/s.median()-1), 100*(high/s.median()-1))
			}
			if p50, p99 := s.latency(); p50 > 0 {
				typical, slow = seconds.format(p50), seconds.format(p99)
			}
			line(title, s.name, s.unit.format(s.median()), spread, typical, slow)
			title = ""
		}
	}
	return out.String()
}
