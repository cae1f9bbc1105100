package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/seenlog/seenlog/internal/cli/doctor"
)

type doctorCmd struct {
	JSON   bool          `help:"Print one JSON object."`
	Window time.Duration `env:"SEENLOG_WINDOW" placeholder:"DURATION" help:"How late a duplicate can arrive, such as 24h; a shorter window is a fault."`

	ExactlyOnce bool   `help:"Check what the exactly-once relay needs instead; --topic is as the relay has it."`
	Group       string `placeholder:"GROUP" help:"With --exactly-once, the relay's group, after which its transactional IDs are named."`
	ShardBy     string `default:"partition" enum:"partition,id" help:"Has no effect, as for the relay."`
	topicFlags
	scopeFlags
	toolWindowFlags
	sharingFlags
}

func (*doctorCmd) Help() string {
	return `Checks reachability, ACLs, the topic's settings and replication, the window, whether the replicas agree on it, and whether consumer groups share their IDs. Each finding is ok, unknown, a warning or a fault, and comes with its fix. A fault gives exit code 1. Run it with the replicas' credentials. It writes no record, so it cannot see a quota that refuses writes.

Without --window, the window must cover max.poll.interval.ms, which -X can set. How long the capacity lasts is estimated from the last ten minutes of adds.

With --exactly-once it checks the brokers' version, transactions, the ACLs on them and on the group, and the relay's own topics, which need not exist yet. It takes a producer ID, which disturbs no running relay. The relay checks its source and target itself.

Examples:

	seenlog doctor -b localhost:9092 -t seen-orders --window 12h
	seenlog doctor -b localhost:9092 -t orders-ids --exactly-once --group orders-relay`
}

func (c *doctorCmd) Run(ctx context.Context, con *console) error {
	merged, err := c.properties()
	if err != nil {
		return err
	}
	examine := c.examineStateTopic
	if c.ExactlyOnce {
		examine = c.examineRelay
	}
	report, err := examine(ctx, con, merged)
	if err != nil {
		return err
	}
	if err := c.print(con, report); err != nil || report.Healthy {
		return err
	}
	return errAnswerIsNo
}

func (c *doctorCmd) examineStateTopic(ctx context.Context, con *console, merged kafkaProperties) (doctor.Report, error) {
	if c.Group != "" {
		return doctor.Report{}, usageErrorf("--group goes with --exactly-once")
	}
	setup, err := c.setup(merged)
	if err != nil {
		return doctor.Report{}, err
	}
	conn, err := c.connectionWith(con, merged)
	if err != nil {
		return doctor.Report{}, err
	}
	cfg, err := c.configWith(conn, c.over(nil))
	if err != nil {
		return doctor.Report{}, err
	}
	return doctor.Examine(ctx, existingTopic(cfg), setup)
}

// setup takes max.poll.interval.ms out of the properties: it describes the consumers, not doctor's own client.
func (c *doctorCmd) setup(merged kafkaProperties) (doctor.Setup, error) {
	const pollProperty, kafkasDefault = "max.poll.interval.ms", "300000"
	interval, err := strconv.ParseInt(cmp.Or(merged[pollProperty], kafkasDefault), 10, 32)
	switch {
	case err != nil || interval < 1:
		return doctor.Setup{}, usageErrorf("%s must be a number of milliseconds, not %s", pollProperty, printable(merged[pollProperty]))
	case c.Window < 0:
		return doctor.Setup{}, usageErrorf("--window must be above zero, not %s", c.Window)
	}
	delete(merged, pollProperty)
	return doctor.Setup{
		GivenCapacity: c.Capacity, GivenTTL: c.TTL, Window: c.Window, MaxPollInterval: time.Duration(interval) * time.Millisecond,
		Scope: string(c.Scope), SharedState: c.SharedState,
	}, nil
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
