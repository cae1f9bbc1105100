package relay

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/eventid"
)

// Partitions is how many the source and the target have.
const Partitions = 6

// A Mode is a value of the relay's --shard-by.
type Mode string

const (
	ByPartition Mode = "partition"
	ByID        Mode = "id"
)

// A Stream is a seeded sequence of records, each with a serial number of its own.
// A tenth repeat the ID of one of the last 100, and a twentieth that of any earlier one.
type Stream struct {
	Seed  uint64
	Mode  Mode
	Topic string
}

// ID returns a record's ID, which is the serial number of the first record that had it.
func (s Stream) ID(serial uint32) uint32 {
	for serial > 0 {
		dice := s.roll(serial, 0)
		switch kind, distance := dice%20, uint32(dice>>32); kind {
		case 0, 1:
			serial -= 1 + distance%min(serial, 100)
		case 2:
			serial -= 1 + distance%serial
		default:
			return serial
		}
	}
	return 0
}

// Record makes a record. A doomed one is for a transaction that will be aborted, and says so.
// Copies of an event differ in value and timestamp, so the target shows which one got through.
func (s Stream) Record(serial uint32, doomed bool, now time.Time) *kgo.Record {
	id, dice := s.ID(serial), s.roll(serial, 1)
	key := s.roll(id, 2) % 10_000
	partition := key % Partitions
	if s.Mode == ByID {
		partition = dice >> 48 % Partitions
	}
	value := label{serial, id, doomed}.append(make([]byte, 0, labelSize+32))
	for range dice % 5 {
		value = binary.BigEndian.AppendUint64(value, dice)
	}
	return &kgo.Record{
		Topic: s.Topic, Partition: int32(partition),
		Key: strconv.AppendUint([]byte("key-"), key, 10), Value: value,
		Headers: []kgo.RecordHeader{
			{Key: "trace", Value: value[:4]},
			{Key: eventid.Header, Value: strconv.AppendUint([]byte("event-"), uint64(id), 10)},
		},
		Timestamp: now.Add(-time.Duration(dice>>8%60_000) * time.Millisecond),
	}
}

// roll returns the same random number whenever it is given the same arguments.
func (s Stream) roll(serial uint32, purpose uint64) uint64 {
	var dice rand.PCG
	dice.Seed(s.Seed, uint64(serial)<<8|purpose)
	dice.Uint64() // the first numbers of neighbouring seeds are alike
	return dice.Uint64()
}

// A label starts each value.
type label struct {
	serial, id uint32
	doomed     bool
}

const labelSize = 9

func (l label) append(to []byte) []byte {
	to = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(to, l.serial), l.id)
	if l.doomed {
		return append(to, 1)
	}
	return append(to, 0)
}

func labelOf(r *kgo.Record) (l label, ok bool) {
	if len(r.Value) < labelSize {
		return l, false
	}
	return label{binary.BigEndian.Uint32(r.Value), binary.BigEndian.Uint32(r.Value[4:]), r.Value[8] != 0}, true
}
