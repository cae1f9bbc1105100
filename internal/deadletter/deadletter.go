// Package deadletter writes and reads the headers that a dead letter has beyond its record's own.
// The consumer and the relays write them, and redrive reads those of every release.
package deadletter

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	errorName     = "seenlog.error"
	topicName     = "seenlog.topic"
	partitionName = "seenlog.partition"
	offsetName    = "seenlog.offset"
	groupName     = "seenlog.group"
	idName        = "seenlog.id"
	triesName     = "seenlog.tries"
	timestampName = "seenlog.timestamp"
	conflictName  = "seenlog.conflict"

	// OriginName is the header in which a redriven event keeps its ID, if that was its position.
	// It is the event's own from then on, and outlasts a further failure.
	OriginName = "seenlog.origin"

	// longestText bounds the error and the group, in bytes.
	longestText = 1024
)

// Header is a record's header in either Kafka client.
type Header interface{ ~header }

type header = struct {
	Key   string
	Value []byte
}

// Position is where a record was.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Failure says which record was set aside, by whom and why.
type Failure struct {
	Source    Position
	Timestamp time.Time // the record's
	Group     string
	Error     string
	// ID is empty, and Tries is not written, if the writer gave the record no ID.
	ID    string
	Tries int
	// Conflict means that the ID is stored, for another payload.
	Conflict bool
}

// Forms returns the headers that a record's letter may have, for a writer to take the first that
// fits: with the whole failure, with only its position and conflict, and with nothing of it.
// None keeps anything of an earlier failure.
func Forms[H Header](record []H, f Failure) [3][]H {
	text := func(name, value string) H { return H(header{name, []byte(value)}) }
	number := func(name string, value int64) H { return text(name, strconv.FormatInt(value, 10)) }

	place := []H{text(topicName, f.Source.Topic), number(partitionName, int64(f.Source.Partition)), number(offsetName, f.Source.Offset)}
	all := slices.Concat([]H{text(errorName, Shorten(f.Error))}, place, []H{text(groupName, Shorten(f.Group))})
	if f.ID != "" {
		all = append(all, text(idName, f.ID), number(triesName, int64(f.Tries)))
	}
	all = append(all, number(timestampName, max(f.Timestamp.UnixMilli(), -1))) // -1 is Kafka's none
	if f.Conflict {
		all, place = append(all, text(conflictName, "true")), append(place, text(conflictName, "true"))
	}
	_, own := Parse(record)
	return [...][]H{slices.Concat(own, all), slices.Concat(own, place), own}
}

// Parse splits a letter's headers into the failure and the record's own. What the letter lacks
// is left zero, but for a partition or an offset, which is -1.
func Parse[H Header](letter []H) (f Failure, own []H) {
	f.Source = Position{Partition: -1, Offset: -1}
	for _, h := range letter {
		switch value := header(h).Value; header(h).Key {
		case errorName:
			f.Error = string(value)
		case topicName:
			f.Source.Topic = string(value)
		case partitionName:
			f.Source.Partition = int32(natural(value, 32))
		case offsetName:
			f.Source.Offset = natural(value, 64)
		case groupName:
			f.Group = string(value)
		case idName:
			f.ID = string(value)
		case triesName:
			f.Tries = int(max(natural(value, 32), 0))
		case timestampName:
			if ms := natural(value, 44); ms >= 0 { // franz-go counts nanoseconds, which end in 2262
				f.Timestamp = time.UnixMilli(ms)
			}
		case conflictName:
			f.Conflict = true
		default:
			own = append(own, h)
		}
	}
	return f, own
}

// natural returns -1 for what is not a number from 0 up that fits so many bits.
func natural(text []byte, bits int) int64 {
	n, err := strconv.ParseInt(string(text), 10, bits)
	if err != nil {
		return -1
	}
	return max(n, -1)
}

// Shorten returns valid UTF-8 of at most 1 KiB.
func Shorten(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.ToValidUTF8(text[:min(len(text), longestText)], "")
}
