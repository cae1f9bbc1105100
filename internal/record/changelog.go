package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

const (
	// changelogMark stands where a state topic's header has its version. Every release takes it for
	// a newer format, and so refuses a changelog as its state topic.
	changelogMark    = 0xff
	changelogVersion = 1

	// FingerprintSize is the length of each fingerprint in the value of a changelog's record.
	FingerprintSize = 16
)

var (
	// ErrChangelog reports a changelog's record on what should be a state topic. It stops a reader
	// as ErrNewerFormat does, which it matches.
	ErrChangelog error = changelogError{}
	// ErrNotChangelog reports a record that no exactly-once relay wrote.
	ErrNotChangelog = errors.New("the record is not a changelog's")
)

type changelogError struct{}

func (changelogError) Error() string {
	return "the topic is the changelog of an exactly-once relay, not a state topic; name another topic"
}

func (changelogError) Is(target error) bool { return target == ErrNewerFormat }

// Label says whose a changelog is. Each of its records has one, as its header.
type Label struct {
	Group, Source string
	// IDShards is the number of shards that IDs are hashed to, or 0 if each partition of the source is a shard.
	IDShards int32
}

// Header returns the value of the header named HeaderName.
func (l Label) Header() []byte {
	header := binary.AppendUvarint([]byte{changelogMark, changelogVersion}, uint64(l.IDShards))
	for _, text := range []string{l.Group, l.Source} {
		header = append(binary.AppendUvarint(header, uint64(len(text))), text...)
	}
	return seal(header)
}

// DecodeChangelog returns the label and the fingerprints of a changelog's record.
func DecodeChangelog(m *Message) (Label, [][FingerprintSize]byte, error) {
	if len(m.Header) == 0 || m.Header[0] != changelogMark {
		return Label{}, nil, ErrNotChangelog
	}
	header, intact := unseal(m.Header)
	switch {
	case !intact || len(header) < 2:
		return Label{}, nil, errors.New("the seenlog header fails its checksum")
	case header[1] != changelogVersion:
		return Label{}, nil, fmt.Errorf("the record has version %d, and this release reads %d; upgrade seenlog", header[1], changelogVersion)
	}
	f := fields{rest: header[2:]}
	label := Label{IDShards: int32(f.number(math.MaxInt32)), Group: string(f.bytes()), Source: string(f.bytes())}
	if f.bad || len(f.rest) > 0 || len(m.Value)%FingerprintSize != 0 {
		return Label{}, nil, errMalformed
	}
	fingerprints := make([][FingerprintSize]byte, len(m.Value)/FingerprintSize)
	for i := range fingerprints {
		fingerprints[i] = [FingerprintSize]byte(m.Value[i*FingerprintSize:])
	}
	return label, fingerprints, nil
}
