package consumer

import (
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/cutreader"
)

// commitMetadata travels in the metadata of each commit, and tells the partition's next owner what
// the offset means.
type commitMetadata struct {
	topicID string // the topic that the offset belongs to
	cut     string // the last cut that the partition was moved to
}

const metadataPrefix = "seenlog"

func (n commitMetadata) String() string {
	return fmt.Sprintf("%s topic=%s cut=%s", metadataPrefix, n.topicID, n.cut)
}

// parseMetadata gives an empty note for metadata that is not ours.
func parseMetadata(text *string) commitMetadata {
	var metadata commitMetadata
	if text == nil || !strings.HasPrefix(*text, metadataPrefix+" ") {
		return metadata
	}
	for field := range strings.FieldsSeq(*text) {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "topic":
			metadata.topicID = value
		case "cut":
			metadata.cut = value
		}
	}
	return metadata
}

// startCut is a cut to move the group to.
type startCut struct {
	name    string
	status  cutreader.Status
	offsets map[string]map[int32]int64
}

func newStartCut(cut cutreader.Cut) *startCut {
	offsets := map[string]map[int32]int64{}
	for _, topic := range cut.Topics {
		offsets[topic.Name] = cut.Offsets(topic.Name)
	}
	// Epochs start again when a barrier group is recreated, so the name covers the offsets too.
	digest := fnv.New64a()
	fmt.Fprintf(digest, "%q %v", cut.Group, offsets) // fmt sorts maps
	return &startCut{name: fmt.Sprintf("%d-%x", cut.Epoch, digest.Sum64()), status: cut.Status, offsets: offsets}
}

func (c *startCut) covers(topic string) bool {
	return c != nil && len(c.offsets[topic]) > 0
}

// chooseStart decides where a newly assigned partition starts, and what its commits will note.
func chooseStart(stored kafka.TopicPartition, topicID string, cut *startCut) (kafka.Offset, commitMetadata) {
	was := parseMetadata(stored.Metadata)
	// The cut is handed on even by members that were not given it, or one that was would rewind again.
	start, metadata := stored.Offset, commitMetadata{topicID: topicID, cut: was.cut}
	if was.topicID != "" && topicID != "" && was.topicID != topicID {
		start = kafka.OffsetBeginning
	}
	if cut.covers(*stored.Topic) && was.cut != cut.name {
		metadata.cut, start = cut.name, kafka.OffsetBeginning // a partition that it lacks was added later
		if offset, ok := cut.offsets[*stored.Topic][stored.Partition]; ok {
			start = kafka.Offset(offset)
		}
	}
	if start < 0 {
		start = kafka.OffsetBeginning
	}
	return start, metadata
}
