//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/testing/changetest"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

func inBothRelays(t *testing.T, test func(*copying)) {
	inEachMode(t, func(c *copying) {
		c.createSource(1, nil)
		test(c)
	})
}

func (c *copying) writeChanges(records []eventid.Record) {
	var messages []*kafka.Message
	for _, r := range records {
		messages = append(messages, &kafka.Message{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp})
	}
	c.records.Write(c.from, messages...)
}

// relayUpTo runs a relay until it has committed an offset.
func (c *copying) relayUpTo(offset int, flags ...string) {
	c.Helper()
	relay := c.start(flags...)
	expect.Eventually(c.T, "the last commit", func() bool { return relay.hasEnded() || c.records.Committed(c.group, c.from, 0) == int64(offset) })
	c.stop(relay)
}

func TestChangesThatDebeziumSendsAgainDeleteNoLiveRow(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"postgresql":           {"--id-key", "--id-field=source.table", "--id-field=op", "--id-field=source.lsn"},
		"mysql with schemas":   {"--id-preset=debezium", "--require-id"},
		"mysql as CloudEvents": {"--id-preset=cloudevents"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothRelays(t, func(c *copying) {
				format := changetest.Formats[name]
				first, later := changetest.Reinserted(50)
				for i := range 10 {
					first = append(first, changetest.Change{Op: "r", Key: fmt.Sprint("snapshot ", i), After: "read"})
				}
				sent := slices.Concat(format.Send(1, first...), format.Send(1, later...), format.Send(2, later...))

				restart := len(sent) - 2 // between the copy of a delete and that of its tombstone
				c.writeChanges(sent[:restart])
				c.relayUpTo(restart, flags...)
				c.writeChanges(sent[restart:])
				c.relayUpTo(len(sent), flags...)

				table, copies := changetest.Table{}, c.read(c.to)
				for _, r := range copies {
					table.Apply(r.Key, r.Value)
				}
				if len(table) != 50+10 || len(copies) != 200+10 {
					c.Errorf("%d copies leave %d rows", len(copies), len(table))
				}
			})
		})
	}
}

func TestARelayStopsAtAnIDThatNoRecordHas(t *testing.T) {
	inBothRelays(t, func(c *copying) {
		c.records.Write(c.from, recordtest.Events(0, recordtest.IDs("e", 200)...)...)
		c.awaitExit(c.start("--id-header=order_id"), 4, `no header "order_id"; found "event_id"`)
		if copies := c.read(c.to); len(copies) > 0 {
			c.Errorf("%d records were copied", len(copies))
		}

		stamped := &kafka.Message{Value: []byte("v"), Headers: []kafka.Header{{Key: "order_id", Value: []byte("1")}}}
		c.records.Write(c.from, stamped, stamped)
		c.relayUpTo(202, "--id-header=order_id")
		if copies := c.read(c.to); len(copies) != 201 {
			c.Errorf("%d records of a mixed topic were copied", len(copies))
		}
	})
}

func TestARelayWhoseIDFlagWasForgottenStops(t *testing.T) {
	inBothRelays(t, func(c *copying) {
		c.writeChanges(slices.Repeat([]eventid.Record{{Value: []byte(`{"id":"a"}`)}}, 100))
		c.awaitExit(c.start(), 4, "--id-field")
		if copies := c.read(c.to); len(copies) != 0 {
			c.Errorf("%d records were copied", len(copies))
		}
	})
}

func TestARelayWithAKeyAloneStopsAtAnUpdate(t *testing.T) {
	inBothRelays(t, func(c *copying) {
		state := func(value string) eventid.Record { return eventid.Record{Key: []byte("k"), Value: []byte(value)} }
		c.writeChanges([]eventid.Record{state(`{"balance":1500000000}`), state(`{"balance":1500000000}`)})
		c.relayUpTo(2, "--id-key")
		c.writeChanges([]eventid.Record{state(`{"balance":1600000000}`)})
		c.awaitExit(c.start("--id-key"), 4, "--first-per-key")
		c.relayUpTo(3, "--id-key", "--first-per-key")
		if copies := c.read(c.to); len(copies) != 1 {
			c.Errorf("%d records were copied", len(copies))
		}
	})
}

// The broker comes back without the partition's records, as a leader does that was elected uncleanly.
func TestRecordsWithoutAnIDAtReusedOffsetsAreHandled(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	cluster := startCluster(t, testbed.Options{Nodes: 1, Properties: map[string]string{"log.dirs": data}})
	b := &groupBed{Client: recordtest.New(t, cluster.Brokers()), t: t, source: "source", group: "group"}
	expect.NoError(t, testbed.CreateTopic(t.Context(), adminOf(t, cluster.Brokers()), b.source, 1, nil))
	repo, err := repository.NewMemory(repository.Config{})
	expect.NoError(t, err)
	t.Cleanup(func() { repo.Close() })
	write := func(values ...string) {
		for _, value := range values {
			b.Write(b.source, &kafka.Message{Value: []byte(value)})
		}
	}
	write("a", "b", "c")
	first := b.start(b.builder().WithRepository(repo))
	b.expectAtCommit(3, "a", "b", "c")
	expect.NoError(t, first.Stop())

	node := cluster.Nodes()[0]
	expect.NoError(t, node.Kill())
	expect.NoError(t, os.Truncate(filepath.Join(data, "source-0", "00000000000000000000.log"), 0))
	expect.NoError(t, node.Restart(t.Context()))
	write("x", "y")
	b.start(b.builder().WithRepository(repo))
	expect.Eventually(t, "the new records", func() bool { return len(b.handled()) == 5 })
	b.expectAtCommit(2, "a", "b", "c", "x", "y")
}
