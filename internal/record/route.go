package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

const (
	// RouteName names the header that a record has, as its last, on its way to the shard of its ID.
	RouteName = "seenlog-route"

	routeVersion = 1
	routeSize    = 1 + FingerprintSize + 4 + 8
)

// Route is what a routed record needs to become a copy of the source's.
type Route struct {
	Fingerprint [FingerprintSize]byte
	Partition   int32 // in the source
	Timestamp   int64 // in the source
}

// Shard says which of so many shards has the ID.
func (r Route) Shard(shards int32) int32 {
	// The store spreads a shard's IDs by all the other bytes.
	return int32(binary.BigEndian.Uint32(r.Fingerprint[4:]) % uint32(shards))
}

// Header returns the value of the header named RouteName.
func (r Route) Header() []byte {
	header := append(append(make([]byte, 0, routeSize), routeVersion), r.Fingerprint[:]...)
	header = binary.BigEndian.AppendUint32(header, uint32(r.Partition))
	return binary.BigEndian.AppendUint64(header, uint64(r.Timestamp))
}

// DecodeRoute undoes Header.
func DecodeRoute(header []byte) (Route, error) {
	const partitionAt, timestampAt = 1 + FingerprintSize, 1 + FingerprintSize + 4
	switch {
	case len(header) > 0 && header[0] > routeVersion:
		return Route{}, fmt.Errorf("the record has version %d, and this release reads %d; upgrade seenlog", header[0], routeVersion)
	case len(header) != routeSize || header[0] != routeVersion || binary.BigEndian.Uint32(header[partitionAt:]) > math.MaxInt32:
		return Route{}, errors.New("no relay routed this record; nothing else may write to the topic, so move the group's offset past it")
	}
	return Route{
		Fingerprint: [FingerprintSize]byte(header[1:]),
		Partition:   int32(binary.BigEndian.Uint32(header[partitionAt:])),
		Timestamp:   int64(binary.BigEndian.Uint64(header[timestampAt:])),
	}, nil
}
