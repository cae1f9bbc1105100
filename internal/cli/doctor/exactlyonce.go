package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/kafka/franzgo"
)

// Relay is how an exactly-once relay is configured.
type Relay struct {
	Brokers            []string
	Changelog          string
	Group              string // or "", which leaves its rights unchecked
	InstanceID         string // or "", where each relay takes it from its state directory
	TakeOver           bool   // the changelog may be another group's
	TTL                time.Duration
	Window             time.Duration // how late a duplicate can arrive, or 0
	TransactionTimeout time.Duration
	Timeout            time.Duration // for each answer
}

// relayExam gathers the findings about what an exactly-once relay needs.
type relayExam struct {
	exam
	relay      Relay
	clients    *franzgo.Clients
	client     *kgo.Client
	hasJournal bool // or may have one that this client cannot read
}

// ExamineRelay is [Examine] for an exactly-once relay. It takes a producer ID under a new
// transactional ID, which the brokers forget in time, and writes no record.
func ExamineRelay(ctx context.Context, clients *franzgo.Clients, relay Relay) (Report, error) {
	client, err := clients.Open()
	if err != nil {
		return Report{}, err
	}
	defer client.Close()
	e := newRelayExam(relay)
	e.clients, e.client = clients, client
	e.run(ctx)
	return e.report, ctx.Err()
}

func newRelayExam(relay Relay) *relayExam {
	return &relayExam{relay: relay, exam: exam{
		cfg:    broadcast.Config{Brokers: relay.Brokers, Topic: relay.Changelog},
		report: Report{Topic: relay.Changelog, Healthy: true},
	}}
}

func (e *relayExam) run(ctx context.Context) {
	// Each check has the whole timeout, so that a slow one does not fail the next.
	within := func(check func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, e.relay.Timeout)
		defer cancel()
		check(ctx)
	}
	var cluster *kmsg.MetadataResponse
	within(func(ctx context.Context) {
		err := e.clients.Guard(ctx, func(ctx context.Context) (err error) {
			cluster, err = e.metadata(ctx, e.relay.Changelog)
			return err
		})
		e.checkReachable(err, "--log-level=debug")
	})
	if !e.report.Healthy {
		return
	}
	within(func(ctx context.Context) { e.checkVersions(ctx, cluster.Brokers) })
	within(func(ctx context.Context) { e.checkTransactions(ctx, cluster) })
	within(e.checkTransactionLog)
	if e.relay.Group != "" {
		within(func(ctx context.Context) { e.checkGroupRight(ctx, e.relay.Group) })
	}
	within(e.checkJournal)
	within(func(ctx context.Context) { e.checkChangelog(ctx, cluster.Topics[0]) })
	within(e.checkVerdicts)
	if ttl, window := e.relay.TTL, e.relay.Window; ttl < window {
		e.add("window", Fault, fmt.Sprintf("the TTL of %v is less than the window of %v that is needed", ttl, window),
			fmt.Sprintf("raise the --ttl of every relay to %v or more", window))
	}
}
