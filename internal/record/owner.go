package record

import (
	"encoding/binary"
	"math"
)

const metaVersion = 1

// The tags of the fields in the meta header. A reader skips those that it does not know.
const (
	groupTag = 1 + iota
	scopeTag
)

// Owner is a consumer group that deduplicates through a state topic.
type Owner struct {
	Group string
	// Scope is empty for a group that uses no scope.
	Scope string
}

func encodeOwner(o *Owner) []byte {
	return seal(appendField(appendField([]byte{metaVersion}, groupTag, o.Group), scopeTag, o.Scope))
}

func appendField(to []byte, tag uint64, value string) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(to, tag), uint64(len(value))), value...)
}

// decodeOwner gives nil for a header that it cannot read, as the record counts without it.
func decodeOwner(meta []byte) *Owner {
	meta, intact := unseal(meta)
	if !intact || meta[0] != metaVersion {
		return nil
	}
	var o Owner
	f := fields{rest: meta[1:]}
	for len(f.rest) > 0 {
		switch tag, value := f.number(math.MaxUint64), f.bytes(); tag {
		case groupTag:
			o.Group = string(value)
		case scopeTag:
			o.Scope = string(value)
		}
	}
	if f.bad || o.Group == "" {
		return nil
	}
	return &o
}
