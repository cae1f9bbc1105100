package exactlyonce

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// setAside turns a record of the source into a dead letter, with the headers that a consumer's have.
// Like those, it keeps fewer of them, and then none, if it would be too large.
func (t *term) setAside(r *kgo.Record, cause error) {
	header := func(name, value string) kgo.RecordHeader {
		return kgo.RecordHeader{Key: "seenlog." + name, Value: []byte(value)}
	}
	all := []kgo.RecordHeader{
		header("topic", r.Topic),
		header("partition", strconv.Itoa(int(r.Partition))),
		header("offset", strconv.FormatInt(r.Offset, 10)),
		header("timestamp", strconv.FormatInt(r.Timestamp.UnixMilli(), 10)),
		header("group", t.group),
		header("error", cause.Error()),
	}
	own := slices.DeleteFunc(r.Headers, func(old kgo.RecordHeader) bool {
		return slices.ContainsFunc(all, func(h kgo.RecordHeader) bool { return h.Key == old.Key })
	})
	topic := t.layout.deadLetters
	for _, failure := range [][]kgo.RecordHeader{all, all[:3], nil} {
		if r.Headers = slices.Concat(own, failure); sizeOf(r) <= cmp.Or(topic.maxBytes, usualBatchBytes) {
			break
		}
	}
	r.Topic, r.Partition, r.Timestamp = topic.name, r.Partition%topic.partitions, time.Time{}
}
