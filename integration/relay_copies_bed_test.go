//go:build integration

package integration

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/kafka/franzgo"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/internal/topicsync"
)

type relayMode string

const (
	atLeastOnce relayMode = "at-least-once"
	exactlyOnce relayMode = "exactly-once"
)

// copying is a source, a target, and relays of one mode between them.
type copying struct {
	*testing.T
	mode                   relayMode
	from, to, group, state string
	stateDir               string

	franzGo bool // the relay that delivers at least once runs on that driver
	client  *kgo.Client
	admin   topicsync.Admin
	records *recordtest.Client
	want    []*kgo.Record // what the target should hold
}

func inEachMode(t *testing.T, test func(*copying)) {
	inModes(t, []relayMode{atLeastOnce, exactlyOnce}, test)
}

func inModes(t *testing.T, modes []relayMode, test func(*copying)) {
	t.Parallel()
	runs := map[string]relayMode{}
	for _, mode := range modes {
		runs[string(mode)] = mode
		if mode == atLeastOnce {
			runs[onFranzGo] = mode
		}
	}
	for name, mode := range runs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := &copying{
				T: t, mode: mode, to: topicName(t), group: topicName(t), state: topicName(t), stateDir: t.TempDir(),
				records: recordtest.New(t, brokers(t)), franzGo: name == onFranzGo,
			}
			c.client = c.connect()
			t.Cleanup(c.client.Close)
			c.admin = topicsync.NewAdmin(franzgo.Admin(c.client), 0)
			test(c)
		})
	}
}

func (c *copying) connect(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(brokers(c)...))...)
	expect.NoError(c.T, err)
	return client
}

func (c *copying) createSource(partitions int, config map[string]string) {
	c.from = newTopic(c, partitions, config)
}

func (c *copying) describe(name string) topicsync.Topic {
	topic, err := c.admin.Describe(c.Context(), name)
	expect.NoError(c.T, err)
	return topic
}

func (c *copying) alter(name string, config map[string]string) {
	expect.NoError(c.T, c.admin.Alter(c.Context(), name, config))
	awaitMetadata(c)
}

// expect gives a record an ID of its own.
func (c *copying) expect(record *kgo.Record) {
	record.Headers = append(slices.Clone(record.Headers), kgo.RecordHeader{Key: eventid.Header, Value: fmt.Append(nil, len(c.want))})
	c.want = append(c.want, record)
}

func (c *copying) write(codec kgo.CompressionCodec, records ...*kgo.Record) {
	c.Helper()
	producer := c.connect(kgo.DefaultProduceTopic(c.from), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(10<<20), kgo.MetadataMinAge(50*time.Millisecond))
	defer producer.Close()
	for _, record := range records {
		c.expect(record)
	}
	expect.NoError(c.T, producer.ProduceSync(c.Context(), records...).FirstErr())
}

// writeAt builds the batch itself, since no Go client writes every timestamp.
func (c *copying) writeAt(ms int64) {
	wanted := &kgo.Record{Timestamp: time.UnixMilli(ms)}
	c.expect(wanted)
	record := kmsg.Record{Headers: []kmsg.Header{{Key: eventid.Header, Value: wanted.Headers[0].Value}}}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := (&kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: ms, MaxTimestamp: ms, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))

	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: c.from, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	byName := kversion.V3_0_0() // later requests name a topic by its ID
	client := c.connect(kgo.MaxVersions(byName))
	defer client.Close()
	response, err := request.RequestWith(c.Context(), client)
	expect.NoError(c.T, err)
	expect.NoError(c.T, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}

// read returns a topic's committed records.
func (c *copying) read(topic string) (records []*kgo.Record) {
	for partition := range c.describe(topic).Partitions {
		for _, m := range c.records.Read(topic, int(partition)) {
			record := &kgo.Record{Partition: partition, Key: m.Key, Value: m.Value, Timestamp: cmp.Or(m.Timestamp, time.UnixMilli(-1))}
			for _, header := range m.Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader(header))
			}
			records = append(records, record)
		}
	}
	return records
}

// show prints all that a copy must keep, partition by partition.
func show(records []*kgo.Record) string {
	var text strings.Builder
	for _, r := range slices.SortedStableFunc(slices.Values(records), func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) }) {
		fmt.Fprintf(&text, "partition %d at %d: key %q (nil %t), value %.4x (nil %t),",
			r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Key == nil, sha256.Sum256(r.Value), r.Value == nil)
		for _, header := range r.Headers {
			fmt.Fprintf(&text, " %q=%q (nil %t)", header.Key, header.Value, header.Value == nil)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// copier is a running relay.
type copier struct {
	*exec.Cmd
	log   *recordtest.Log
	ended chan struct{}
}

func (c *copying) start(flags ...string) *copier {
	args := append([]string{"relay", "--from", c.from, "--to", c.to, "--group", c.group, "-X", "heartbeat.interval.ms=100"}, flags...)
	if c.mode == atLeastOnce {
		args = append(args, "--at-least-once")
	} else {
		args = append(args, "--state-dir", c.stateDir, "--partitions=2")
	}
	relay := &copier{Cmd: cliCommand(c.Context(), c.T, c.state, args...), log: &recordtest.Log{}, ended: make(chan struct{})}
	relay.Stderr = relay.log
	if c.franzGo {
		relay.Args = append(relay.Args, "--driver=franz-go")
	}
	expect.NoError(c.T, relay.Start())
	go func() {
		defer close(relay.ended)
		_ = relay.Wait() // the tests look at its exit code
	}()
	c.Cleanup(func() {
		<-relay.ended // the test's context has killed it, unless it ended before
		c.Logf("the relay said:\n%s", relay.log)
	})
	return relay
}

func (c *copying) smallBatches() []string {
	if c.mode != atLeastOnce || c.franzGo {
		return nil
	}
	return []string{"-X", "batch.num.messages=5"}
}

func (r *copier) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// awaitCopies fails unless the target comes to hold exactly what the source does.
func (c *copying) awaitCopies(relay *copier) {
	c.Helper()
	ends := map[int32]int64{}
	for _, record := range c.want {
		ends[record.Partition]++
	}
	for partition, end := range ends {
		expect.Eventually(c.T, "the last commit", func() bool { return relay.hasEnded() || c.records.Committed(c.group, c.from, int(partition)) == end })
	}
	var copies []*kgo.Record
	expect.Eventually(c.T, "the copies", func() bool { copies = c.read(c.to); return relay.hasEnded() || len(copies) >= len(c.want) })
	if relay.hasEnded() {
		c.Fatal("the relay ended")
	}
	if got, want := show(copies), show(c.want); got != want {
		c.Fatalf("the target holds\n%.3000s\nwant\n%.3000s", got, want)
	}
}

func (c *copying) stop(relay *copier) {
	c.Helper()
	expect.NoError(c.T, relay.Process.Signal(syscall.SIGTERM))
	c.awaitExit(relay, 0, "")
}

func (c *copying) awaitExit(relay *copier, code int, saying string) {
	c.Helper()
	expect.Eventually(c.T, "the relay to end", relay.hasEnded)
	if relay.ProcessState.ExitCode() != code || relay.log.Count(saying) == 0 {
		c.Fatalf("the relay ended with %v, want code %d and %q", relay.ProcessState, code, saying)
	}
}
