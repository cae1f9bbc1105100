package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/inspect"
)

// Level is how a check came out.
type Level string

const (
	OK      Level = "ok"
	Unknown Level = "unknown" // it could not be checked
	Warning Level = "warning" // it works, at a risk or a cost
	Fault   Level = "fault"   // calls fail, or IDs are forgotten early
)

// Finding is the outcome of one check. All but those that are OK have a fix.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report is all that was found. The figures are left out if no ID was added lately.
type Report struct {
	Topic         string    `json:"topic"`
	Healthy       bool      `json:"healthy"` // no finding is a fault
	IDsPerSecond  float64   `json:"ids_per_second,omitempty"`
	WindowSeconds float64   `json:"window_seconds,omitempty"`
	Findings      []Finding `json:"findings"`
}

// Window is how the replicas are configured, which the topic does not record.
type Window struct {
	Capacity int
	TTL      time.Duration
}

// exam gathers the findings about one topic.
type exam struct {
	cfg    broadcast.Config
	window Window
	report Report
}

// Examine runs every check that earlier findings leave possible. What goes wrong
// with Kafka is a finding; it fails only if the context ends.
func Examine(ctx context.Context, cfg broadcast.Config, window Window) (Report, error) {
	e := exam{cfg: cfg, window: window, report: Report{Topic: cfg.Topic, Healthy: true}}
	e.run(ctx)
	return e.report, ctx.Err()
}

func (e *exam) run(ctx context.Context) {
	found, err := inspect.Describe(ctx, e.cfg)
	if err != nil {
		e.add("reachability", Fault, err.Error(), "correct --brokers and the security properties; --log-level=debug -X debug=broker,security shows each step")
		return
	}
	e.ok("reachability", "the cluster answers")
	if !e.checkTopic(found) {
		return
	}
	e.checkRights(found.AuthorizedOperations)
	readable := found.AuthorizedOperations == nil || allows(found.AuthorizedOperations, kafka.ACLOperationRead)
	led := !slices.ContainsFunc(found.Partitions, leaderless)

	err = inspect.WithTopic(ctx, e.cfg, func(topic *broadcast.Topic) error {
		e.checkSettings(topic.Settings())
		e.checkReplication(found.Partitions, topic.Settings())
		if !readable || !led {
			e.add("window", Unknown, "the topic cannot be read, so its rate is not known", "mend the faults above")
			return nil
		}
		recent, err := takeSample(ctx, topic, time.Now())
		if err == nil {
			e.checkRecords(recent)
			e.checkWindow(recent.rate(), topic.Settings())
		}
		return err
	})
	if err != nil {
		e.checkReadFailure(err)
	}
}

func (e *exam) add(check string, level Level, message, fix string) {
	e.report.Findings = append(e.report.Findings, Finding{check, level, message, fix})
	e.report.Healthy = e.report.Healthy && level != Fault
}

func (e *exam) ok(check, format string, args ...any) {
	e.add(check, OK, fmt.Sprintf(format, args...), "")
}
