//go:build integration

package integration

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

func TestCopiesGoToATargetThatKeepsWhatTheSourceKeeps(t *testing.T) {
	inEachMode(t, func(c *copying) {
		kept := map[string]string{
			"cleanup.policy": "compact", "retention.ms": "-1", "retention.bytes": "5000000000", "delete.retention.ms": "864000000",
			"min.compaction.lag.ms": "7200000", "max.message.bytes": "3000000", "message.timestamp.after.max.ms": noLimit,
		}
		c.createSource(2, kept)
		twice := []kgo.RecordHeader{{Key: "twice"}, {Key: "twice", Value: []byte{}}, {Key: "", Value: []byte("\x00\xff")}}
		c.write(kgo.NoCompression(),
			&kgo.Record{Key: []byte("k"), Value: []byte("v"), Headers: twice, Partition: 1},
			&kgo.Record{Key: []byte("k"), Partition: 1},
			&kgo.Record{Key: []byte{}, Value: []byte{}},
			&kgo.Record{Key: []byte("large"), Value: noise(2_000_000)},
			&kgo.Record{Key: []byte("old"), Timestamp: time.Now().AddDate(-10, 0, 0)},
			&kgo.Record{Key: []byte("future"), Timestamp: time.Now().AddDate(1, 0, 0)},
		)
		relay := c.start()
		c.awaitCopies(relay)
		c.stop(relay)

		target := c.describe(c.to)
		for key, want := range kept {
			if got := target.Config[key]; got != want {
				c.Errorf("the target has %s=%s, want %s", key, got, want)
			}
		}
		if relay.log.Count("on it") > 0 {
			c.Errorf("a target as good as its source got a warning:\n%s", relay.log)
		}
	})
}

func TestCopiesKeepUnusualTimestampsOrSayWhichChanged(t *testing.T) {
	inEachMode(t, func(c *copying) {
		c.createSource(1, map[string]string{"retention.ms": "-1", "message.timestamp.after.max.ms": noLimit})
		const none, year2262, microseconds = -1, 9_223_372_036_854, 1_800_000_000_000_000
		for _, ms := range []int64{none, 0, 1, time.Now().UnixMilli(), none, year2262, microseconds} {
			c.writeAt(ms)
		}
		c.want[6].Timestamp = time.UnixMilli(year2262)
		summary := "1 timestamp changed"
		if c.mode == atLeastOnce {
			c.want[1].Timestamp, summary = time.UnixMilli(1), "2 timestamps changed"
		}
		relay := c.start()
		c.awaitCopies(relay)
		c.stop(relay)
		if relay.log.Count(summary) != 1 {
			c.Errorf("want %q in:\n%s", summary, relay.log)
		}
	})
}

func TestCopiesFitASmallLimitAndAreCompressedIfTheyMustBe(t *testing.T) {
	inEachMode(t, func(c *copying) {
		c.createSource(1, map[string]string{"max.message.bytes": "20000"})
		for range 10 {
			c.write(kgo.NoCompression(), noisyRecords(3, 5000)...)
		}
		c.write(kgo.GzipCompression(), &kgo.Record{Value: bytes.Repeat([]byte("squeeze "), 200_000)})
		c.write(kgo.NoCompression(), &kgo.Record{Value: noise(19_800)})
		// The repeats lie further apart than gzip looks.
		far := slices.Concat(noise(12_000), make([]byte, 40_000))
		c.write(kgo.ZstdCompression(), &kgo.Record{Value: bytes.Repeat(far, 4)})
		c.write(kgo.NoCompression(), noisyRecords(3, 10)...)
		relay := c.start()
		c.awaitCopies(relay)
		c.stop(relay)
	})
}

func TestNoCopyOvertakesARefusedOne(t *testing.T) {
	for name, test := range map[string]struct {
		at            int
		refused       kgo.Record
		strict, loose map[string]string
	}{
		"too large, first": {0, kgo.Record{Key: []byte("k"), Value: noise(200_000)},
			map[string]string{"max.message.bytes": "100000"}, map[string]string{"max.message.bytes": "1000000"}},
		"no key, in the middle": {100, kgo.Record{},
			map[string]string{"cleanup.policy": "compact"}, map[string]string{"cleanup.policy": "delete"}},
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(c *copying) {
				c.createSource(1, nil)
				c.to = newTopic(c, 1, test.strict)
				c.write(kgo.NoCompression(), slices.Insert(noisyRecords(400, 100), test.at, new(test.refused))...)
				for range 2 {
					// Small batches put many behind the refused one.
					relay := c.start(c.smallBatches()...)
					c.awaitExit(relay, 3, slices.Collect(maps.Keys(test.strict))[0])
					if got := c.read(c.to); len(got) > test.at || show(got) != show(c.want[:len(got)]) {
						c.Fatalf("record %d was refused, but the target has these %d:\n%.500s", test.at, len(got), show(got))
					}
				}
				c.alter(c.to, test.loose)
				relay := c.start()
				c.awaitCopies(relay)
				c.stop(relay)
			})
		})
	}
}

// The relay has not seen the new limit, and the broker has not seen the producer, so it checks no sequence.
func TestNoCopyOvertakesAFirstOneThatIsRefusedUnforeseen(t *testing.T) {
	inEachMode(t, func(c *copying) {
		c.createSource(2, nil)
		c.write(kgo.NoCompression(), &kgo.Record{Partition: 1})
		relay := c.start(c.smallBatches()...)
		c.awaitCopies(relay)
		c.alter(c.to, map[string]string{"max.message.bytes": "100000"})
		c.write(kgo.NoCompression(), append(noisyRecords(1, 200_000), noisyRecords(400, 100)...)...)
		c.awaitExit(relay, 3, "max.message.bytes")
		if got := c.read(c.to); len(got) != 1 {
			c.Errorf("the target has %d records:\n%.500s", len(got), show(got))
		}
	})
}

func TestCopiesToAPoorerTargetGetOneWarningForEachSetting(t *testing.T) {
	inEachMode(t, func(c *copying) {
		c.createSource(1, map[string]string{"retention.ms": "-1", "max.message.bytes": "2000000"})
		c.to = newTopic(c, 1, map[string]string{"retention.bytes": "1000000", "message.timestamp.type": "LogAppendTime"})
		before := c.describe(c.to)
		c.write(kgo.NoCompression(), &kgo.Record{})
		relay := c.start(quickRefresh...)
		expect.Eventually(c.T, "the copy", func() bool { return len(c.read(c.to)) == 1 })
		c.alter(c.from, map[string]string{"max.message.bytes": "3000000"})
		expect.Eventually(c.T, "a later look", func() bool { return relay.log.Count("set max.message.bytes=3000000") > 0 })
		c.stop(relay)
		for _, fix := range []string{"retention.ms=-1", "retention.bytes=-1", "max.message.bytes=2000000", "message.timestamp.type=CreateTime"} {
			if n := relay.log.Count("set " + fix); n != 1 {
				c.Errorf("%d warnings ask for %s:\n%s", n, fix, relay.log)
			}
		}
		if !maps.Equal(c.describe(c.to).Config, before.Config) {
			c.Error("settings that somebody chose were changed")
		}
	})
}

func TestCopiesFollowASourceThatChanges(t *testing.T) {
	inEachMode(t, func(c *copying) {
		c.createSource(1, nil)
		c.write(kgo.NoCompression(), noisyRecords(3, 10)...)
		relay := c.start(quickRefresh...)
		c.awaitCopies(relay)

		c.alter(c.from, map[string]string{"retention.ms": "-1"})
		expect.NoError(c.T, c.admin.Grow(c.Context(), c.from, 3))
		expect.Eventually(c.T, "the new partitions", func() bool { return c.describe(c.from).Partitions == 3 })
		c.write(kgo.NoCompression(), &kgo.Record{Partition: 2}, &kgo.Record{Partition: 1}, &kgo.Record{})
		c.awaitCopies(relay)
		expect.Eventually(c.T, "the retention", func() bool { return c.describe(c.to).Config["retention.ms"] == "-1" })

		recordtest.New(c, brokers(c)).Delete(c.to)
		expect.NoError(c.T, c.admin.Create(c.Context(), c.to, 3, nil))
		c.awaitExit(relay, 3, "was deleted, and its copies with it")
	})
}

// The record arrives long before the relay would look at the topics again.
func TestCopiesFollowARaisedSizeLimitAtOnce(t *testing.T) {
	inEachMode(t, func(c *copying) {
		c.createSource(1, nil)
		c.write(kgo.NoCompression(), &kgo.Record{})
		relay := c.start()
		c.awaitCopies(relay)
		c.alter(c.from, map[string]string{"max.message.bytes": "3000000"})
		c.write(kgo.NoCompression(), &kgo.Record{Value: noise(2_000_000)}, &kgo.Record{})
		c.awaitCopies(relay)
		c.stop(relay)
	})
}

const noLimit = "9223372036854775807"

var quickRefresh = []string{"-X", "topic.metadata.refresh.interval.ms=500"}

// noise does not compress.
func noise(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

func noisyRecords(count, size int) (records []*kgo.Record) {
	for i := range count {
		records = append(records, &kgo.Record{Key: fmt.Append(nil, i), Value: noise(size)})
	}
	return records
}
