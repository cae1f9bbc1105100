//go:build integration

package integration

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

const (
	examplePartitions = 4
	// clientHeartbeat is the default interval in all three clients. It is how a member hears of a rebalance.
	clientHeartbeat = 3 * time.Second
)

// The programs mostly wait, for a lease and for heartbeats, so they share one of the suite's parallel slots.
func TestClientExamples(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, client := range []string{"franz-go", "sarama", "kafka-go"} {
		tests[client] = func(t *testing.T) {
			b := newExampleBed(t, client)
			if client != "kafka-go" { // which cannot leave it out
				writeTransaction(t, b.topic, kgo.TryAbort, "aborted", "aborted")
			}
			b.failWithinAWave()
			b.killWithinAWave()
			b.stopWithinAWave(b.rebalanceWithinAWave())
			b.finish()
			expect.NoError(t, auditBookings(b.sent, b.ledger.bookings(), b.unmarkedAtKill))
		}
	}
	runTogether(t, tests)
}

func (b *exampleBed) failWithinAWave() {
	trap := b.sendWave("failure")
	replica := b.start()
	trap.awaitCaller(b.t)
	trap.answer <- http.StatusServiceUnavailable
	if err := replica.awaitExit(); err == nil || replica.log.Count("503") == 0 {
		b.t.Fatalf("after a failed booking, the program ended with %v", err)
	}
	b.expectNoCommitPast(trap)
}

// The ledger books the payment that the replica dies on, so that one must be booked again.
func (b *exampleBed) killWithinAWave() {
	trap := b.sendWave("kill")
	victim := b.start()
	trap.awaitCaller(b.t)
	expect.NoError(b.t, victim.Process.Kill())
	_ = victim.awaitExit() // it was killed
	trap.answer <- http.StatusOK
	b.expectNoCommitPast(trap)

	seen := openDefault(b.t, b.group+"-seen")
	for _, id := range b.sent {
		marked, err := seen.Contains(b.t.Context(), id)
		expect.NoError(b.t, err)
		if !marked {
			b.unmarkedAtKill[id] = victim.name
		}
	}
	b.endSessions()
}

func (b *exampleBed) rebalanceWithinAWave() []*exampleReplica {
	trap := b.sendWave("rebalance")
	first := b.start()
	trap.awaitCaller(b.t)
	second := b.start()
	expect.Eventually(b.t, "a second member", func() bool { return len(b.describeGroup().Members) == 2 })
	// Nothing shows that the first has heard of the rebalance, unless it wrongly cuts off its call.
	time.Sleep(clientHeartbeat + time.Second)
	b.expectNoCommitPast(trap)
	trap.answer <- http.StatusOK
	b.awaitBookings()
	if b.folder != "kafka-go" { // whose old owner may commit after the new one, and so set an offset back
		b.awaitCommits()
	}
	return []*exampleReplica{first, second}
}

func (b *exampleBed) stopWithinAWave(replicas []*exampleReplica) {
	trap := b.sendWave("stop")
	trap.awaitCaller(b.t)
	for _, replica := range replicas {
		expect.NoError(b.t, replica.Process.Signal(syscall.SIGTERM))
		expect.Eventually(b.t, "the signal to arrive", func() bool { return replica.log.Count("stopping") > 0 })
	}
	b.expectNoCommitPast(trap)
	trap.answer <- http.StatusOK
	for _, replica := range replicas {
		expect.NoError(b.t, replica.awaitExit())
	}
}

// finish has one more replica read every partition to its end. The new payments show that it has begun.
func (b *exampleBed) finish() {
	for partition, id := range recordtest.IDs("last-", examplePartitions) {
		b.records.Write(b.topic, recordtest.Event(partition, id))
		b.sent = append(b.sent, id)
	}
	last := b.start()
	b.awaitCommits()
	expect.NoError(b.t, last.Process.Signal(syscall.SIGTERM), last.awaitExit())
}

// auditBookings wants each payment booked once. Only what a killed replica had booked and not marked may be booked again.
func auditBookings(sent []string, bookedBy map[string][]string, unmarkedAtKill map[string]string) error {
	var faults []error
	for _, id := range sent {
		by := bookedBy[id]
		excused := len(by) == 2 && by[0] != by[1] && slices.Contains(by, unmarkedAtKill[id])
		if len(by) != 1 && !excused {
			faults = append(faults, fmt.Errorf("%s was booked %d times, by %q", id, len(by), by))
		}
	}
	for id := range bookedBy {
		if !slices.Contains(sent, id) {
			faults = append(faults, fmt.Errorf("%s was booked, and is no payment", id))
		}
	}
	return errors.Join(faults...)
}

func TestTheAuditOfBookingsRejects(t *testing.T) {
	t.Parallel()
	for fault, bookedBy := range map[string]map[string][]string{
		"a loss":                       {"marked": {"victim"}},
		"a repeat of a marked payment": {"marked": {"victim", "other"}, "unmarked": {"other"}},
		"a repeat by the living":       {"marked": {"victim"}, "unmarked": {"other", "third"}},
		"a repeat by the victim":       {"marked": {"victim"}, "unmarked": {"victim", "victim"}},
		"two repeats":                  {"marked": {"victim"}, "unmarked": {"victim", "other", "third"}},
		"an aborted record":            {"marked": {"victim"}, "unmarked": {"other"}, "aborted": {"other"}},
	} {
		if auditBookings([]string{"marked", "unmarked"}, bookedBy, map[string]string{"unmarked": "victim"}) == nil {
			t.Errorf("%s passed", fault)
		}
	}
}
