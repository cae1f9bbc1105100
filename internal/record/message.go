package record

import (
	"encoding/binary"
	"hash/crc32"
	"time"
)

const (
	// HeaderName names the header that every record of ours has.
	HeaderName = "seenlog"
	// MetaName names a second header, for what a reader may ignore. The first takes no new fields.
	MetaName = "seenlog-meta"
)

// Message is a record as Kafka stores it, in no client's terms.
type Message struct {
	Partition int32
	// Offset and Time are set on messages that were read.
	Offset int64
	Time   time.Time
	// Key and Value are nil where Kafka's are null.
	Key, Value []byte
	// Header and Meta are the values of our two headers, and nil where there is none.
	Header, Meta []byte
}

// SetHeader takes a Kafka header of any name. Call it for each, in order: the last counts.
func (m *Message) SetHeader(name string, value []byte) {
	if value == nil {
		value = []byte{} // a null header is there all the same
	}
	switch name {
	case HeaderName:
		m.Header = value
	case MetaName:
		m.Meta = value
	}
}

// seal ends a header with its checksum.
func seal(header []byte) []byte {
	return binary.BigEndian.AppendUint32(header, crc32.ChecksumIEEE(header))
}

// unseal returns a header without its checksum, and whether that was right.
func unseal(header []byte) (body []byte, intact bool) {
	end := len(header) - crc32.Size
	if end < 1 {
		return nil, false
	}
	return header[:end], binary.BigEndian.Uint32(header[end:]) == crc32.ChecksumIEEE(header[:end])
}
