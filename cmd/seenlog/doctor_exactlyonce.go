package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/seenlog/seenlog/internal/cli/doctor"
)

func (c *doctorCmd) examineRelay(ctx context.Context, con *console, merged kafkaProperties) (doctor.Report, error) {
	const timeoutProperty = "transaction.timeout.ms"
	timeout, err := strconv.ParseInt(cmp.Or(merged[timeoutProperty], "30000"), 10, 32)
	switch {
	case err != nil || timeout < 1:
		return doctor.Report{}, usageErrorf("%s must be a number of milliseconds, not %s", timeoutProperty, printable(merged[timeoutProperty]))
	case c.TTL < 0:
		return doctor.Report{}, usageErrorf("--ttl must be above zero, not %s", c.TTL)
	}
	delete(merged, timeoutProperty)
	clients, conn, err := c.franzClients(con, merged)
	if err != nil {
		return doctor.Report{}, err
	}
	return doctor.ExamineRelay(ctx, clients, doctor.Relay{
		Brokers: conn.brokers, Changelog: c.Topic, Group: c.Group, TTL: cmp.Or(c.TTL, 168*time.Hour), Window: c.Window,
		TransactionTimeout: time.Duration(timeout) * time.Millisecond, Timeout: conn.timeout,
	})
}
