//go:build cgo

package consumer

import (
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/internal/commitmeta"
)

func TestChooseStart(t *testing.T) {
	cutAt := func(offset int64) *startCut {
		return newStartCut(cutreader.Cut{Group: "g", Epoch: 7, Topics: []cutreader.TopicOffsets{
			{Name: "in", Partitions: []cutreader.PartitionOffset{{Partition: 0, Offset: offset}}},
		}})
	}
	now, then, mirrored := commitmeta.Origin{ClusterID: "here", TopicID: "now"}, commitmeta.Origin{ClusterID: "here", TopicID: "then"}, commitmeta.Origin{ClusterID: "there", TopicID: "then"}
	text := func(o commitmeta.Origin, cut string) string { return commitmeta.Metadata{Origin: o, Cut: cut}.String() }
	cut, beginning := cutAt(3), kafka.OffsetBeginning
	for name, test := range map[string]struct {
		topic     string
		partition int32
		stored    kafka.Offset
		metadata  string
		cut       *startCut
		want      kafka.Offset
		wantCut   string
	}{
		"nothing stored":           {"in", 0, kafka.OffsetInvalid, "", nil, beginning, ""},
		"ours":                     {"in", 0, 9, text(now, ""), nil, 9, ""},
		"another client's":         {"in", 0, 9, "topic=other", nil, 9, ""},
		"of an earlier topic":      {"in", 0, 9, text(then, ""), nil, beginning, ""},
		"of a mirrored topic":      {"in", 0, 9, text(mirrored, ""), nil, 9, ""},
		"mirrored after the cut":   {"in", 0, 9, text(mirrored, cut.name), cut, 9, cut.name},
		"version 1":                {"in", 0, 9, "seenlog topic=now cut=", nil, 9, ""},
		"version 1, no topic ID":   {"in", 0, 9, "seenlog topic= cut=", nil, 9, ""},
		"version 1, another topic": {"in", 0, 9, "seenlog topic=then cut=", nil, beginning, ""},
		"a new cut":                {"in", 0, 9, text(now, ""), cut, 3, cut.name},
		"a cut that was used":      {"in", 0, 9, text(now, cut.name), cut, 9, cut.name},
		"its epoch, reused":        {"in", 0, 9, text(now, cutAt(1).name), cut, 3, cut.name},
		"a cut, handed on":         {"in", 0, 9, text(now, cut.name), nil, 9, cut.name},
		"recreated after the cut":  {"in", 0, 9, text(then, cut.name), cut, beginning, cut.name},
		"added after the cut":      {"in", 1, 9, "", cut, beginning, cut.name},
		"outside the cut":          {"other", 0, 9, "", cut, 9, ""},
	} {
		stored := kafka.TopicPartition{Topic: &test.topic, Partition: test.partition, Offset: test.stored, Metadata: &test.metadata}
		if got, metadata := chooseStart(stored, now, test.cut); got != test.want || metadata != (commitmeta.Metadata{Origin: now, Cut: test.wantCut}) {
			t.Errorf("%s: starts at %v with %q, want %v with cut %q", name, got, metadata, test.want, test.wantCut)
		}
	}
}
