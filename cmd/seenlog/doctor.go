package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/seenlog/seenlog/internal/cli/doctor"
)

type doctorCmd struct {
	JSON bool `help:"Print one JSON object."`
	topicFlags
	windowFlags
}

func (*doctorCmd) Help() string {
	return `Checks reachability, rights, cleanup policy, compaction lag, retention, replication and the window that the capacity buys, and gives the fix for each finding. It changes nothing. Run it with the replicas' credentials, --capacity and --ttl. Exits with 1 if it finds a fault; warnings alone give 0.

Example:

	seenlog doctor -b localhost:9092 -t seen-orders --capacity 5000000 --ttl 24h`
}

func (c *doctorCmd) Run(ctx context.Context, con *console) error {
	cfg, err := c.config(con, c.windowFlags)
	if err != nil {
		return err
	}
	report, err := doctor.Examine(ctx, existingTopic(cfg), doctor.Window{Capacity: c.Capacity, TTL: c.TTL})
	if err != nil {
		return err
	}
	if err := c.print(con, report); err != nil || report.Healthy {
		return err
	}
	return errAnswerIsNo
}

func (c *doctorCmd) print(con *console, report doctor.Report) error {
	if c.JSON {
		return con.printJSON(report)
	}
	const row = "%-8s %-17s %s\n"
	var text strings.Builder
	for _, finding := range report.Findings {
		fmt.Fprintf(&text, row, finding.Level, finding.Check, escapeControls(finding.Message))
		if finding.Fix != "" {
			fmt.Fprintf(&text, row, "", "", "fix: "+escapeControls(finding.Fix))
		}
	}
	return con.printf("%s", &text)
}
