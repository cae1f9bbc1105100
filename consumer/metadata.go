//go:build cgo

package consumer

import (
	"fmt"
	"strings"
)

// commitMetadata travels with each commit, and tells the partition's next owner what the offset
// means. Readers skip the fields that they do not know, so versions share a group.
type commitMetadata struct {
	origin
	cut string // the last cut that the partition was moved to
}

// origin is the topic that an offset was read from. Version 1 had no cluster ID.
type origin struct {
	clusterID, topicID string
}

const metadataPrefix = "seenlog "

func (m commitMetadata) String() string {
	return fmt.Sprintf("%stopic=%s cut=%s cluster=%s version=2", metadataPrefix, m.topicID, m.cut, m.clusterID)
}

// parseMetadata gives the zero value for text that is not ours.
func parseMetadata(text *string) commitMetadata {
	var m commitMetadata
	if text == nil || !strings.HasPrefix(*text, metadataPrefix) {
		return m
	}
	for field := range strings.FieldsSeq(*text) {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "topic":
			m.topicID = value
		case "cut":
			m.cut = value
		case "cluster":
			m.clusterID = value
		}
	}
	return m
}

// appliesTo reports whether an offset that was committed for o is a position in the topic now.
//
// MirrorMaker copies a commit's metadata to the other cluster, where the topic has another ID, and
// translates the offset. Without both cluster IDs that cannot be told from a recreated topic, whose
// first records the offset would skip; so the offset is given up, which at worst repeats work.
func (o origin) appliesTo(now origin) bool {
	if o.topicID == "" || now.topicID == "" || o.topicID == now.topicID {
		return true
	}
	return o.clusterID != "" && now.clusterID != "" && o.clusterID != now.clusterID
}
