//go:build cgo

package headers

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// The well-known keys of LinkedIn Venice.
const (
	// TransportProtocolKey holds the transport protocol's schema: about 16 KB of JSON that is of no
	// use once the record is decoded.
	TransportProtocolKey = "vtp"
	// LeaderCompletedKey holds one byte: 0 if the leader has not completed, 1 if it has.
	LeaderCompletedKey = "lcs"
	// ViewPartitionsKey holds a JSON object from view name to an array of partition numbers.
	ViewPartitionsKey = "vpm"
	// RecordCountKey holds the number of records written to the partition, as a big-endian int64.
	RecordCountKey = "prc"
	// ExecutionIDKey holds an admin execution ID, as a big-endian int64.
	ExecutionIDKey = "EXECUTION_ID"
)

// RecordCountUnavailable is what a writer passes to [Set.SetRecordCount] when it has no count.
const RecordCountUnavailable int64 = -1

const int64Size = 8

// ErrMalformed is wrapped by every error about a value that does not fit its well-known key.
var ErrMalformed = errors.New("malformed header")

// TransportProtocol returns the transport protocol's schema. Its JSON is checked but not decoded.
func (s *Set) TransportProtocol() (schema json.RawMessage, ok bool, err error) {
	value, ok := s.Get(TransportProtocolKey)
	if !ok {
		return nil, false, nil
	}
	if !json.Valid(value) {
		return nil, false, malformed(TransportProtocolKey, "want JSON")
	}
	return value, true, nil
}

// SetTransportProtocol sets the transport protocol's schema, which must be JSON.
func (s *Set) SetTransportProtocol(schema json.RawMessage) error {
	if !json.Valid(schema) {
		return malformed(TransportProtocolKey, "want JSON")
	}
	s.Add(TransportProtocolKey, schema)
	return nil
}

// LeaderCompleted returns the leader's completion state.
func (s *Set) LeaderCompleted() (completed, ok bool, err error) {
	value, ok := s.Get(LeaderCompletedKey)
	switch {
	case !ok:
		return false, false, nil
	case len(value) != 1:
		return false, false, malformed(LeaderCompletedKey, "want 1 byte, got %d", len(value))
	case value[0] > 1:
		return false, false, malformed(LeaderCompletedKey, "want 0 or 1, got %d", value[0])
	}
	return value[0] == 1, true, nil
}

// SetLeaderCompleted sets the leader's completion state.
func (s *Set) SetLeaderCompleted(completed bool) {
	var state byte
	if completed {
		state = 1
	}
	s.Add(LeaderCompletedKey, []byte{state})
}

// ViewPartitions returns the partitions of each view, by view name.
func (s *Set) ViewPartitions() (views map[string][]int32, ok bool, err error) {
	value, ok := s.Get(ViewPartitionsKey)
	if !ok {
		return nil, false, nil
	}
	// Pointers, because encoding/json would read a null as partition 0.
	var decoded map[string][]*int32
	if err := json.Unmarshal(value, &decoded); err != nil {
		return nil, false, malformed(ViewPartitionsKey, "%w", err)
	}
	if decoded == nil {
		return nil, false, malformed(ViewPartitionsKey, "want a JSON object, got null")
	}
	views = make(map[string][]int32, len(decoded))
	for view, partitions := range decoded {
		if partitions == nil {
			return nil, false, malformed(ViewPartitionsKey, "view %q: want an array, got null", view)
		}
		views[view] = make([]int32, len(partitions))
		for i, partition := range partitions {
			if partition == nil || *partition < 0 {
				return nil, false, malformed(ViewPartitionsKey, "view %q has a null or negative partition", view)
			}
			views[view][i] = *partition
		}
	}
	return views, true, nil
}

// SetViewPartitions sets the partitions of each view. A nil map or slice is written as an empty
// one. A negative partition or a name that is not UTF-8 is refused.
func (s *Set) SetViewPartitions(views map[string][]int32) error {
	object := make(map[string][]int32, len(views))
	for view, partitions := range views {
		if !utf8.ValidString(view) {
			return malformed(ViewPartitionsKey, "view %q is not UTF-8", view)
		}
		if len(partitions) > 0 && slices.Min(partitions) < 0 {
			return malformed(ViewPartitionsKey, "view %q has a negative partition", view)
		}
		object[view] = append([]int32{}, partitions...)
	}
	value, err := json.Marshal(object)
	if err != nil {
		return malformed(ViewPartitionsKey, "%w", err)
	}
	s.Add(ViewPartitionsKey, value)
	return nil
}

// RecordCount returns the number of records written to the partition. ok is false when the header
// is absent or says [RecordCountUnavailable], so that -1 is never taken for a count.
func (s *Set) RecordCount() (count int64, ok bool, err error) {
	count, ok, err = s.getInt64(RecordCountKey)
	if !ok || count == RecordCountUnavailable {
		return 0, false, err
	}
	if err := checkRecordCount(count); err != nil {
		return 0, false, err
	}
	return count, true, nil
}

// SetRecordCount sets the number of records written to the partition, or [RecordCountUnavailable].
func (s *Set) SetRecordCount(count int64) error {
	if err := checkRecordCount(count); err != nil {
		return err
	}
	s.addInt64(RecordCountKey, count)
	return nil
}

// ExecutionID returns the admin execution ID.
func (s *Set) ExecutionID() (id int64, ok bool, err error) {
	return s.getInt64(ExecutionIDKey)
}

// SetExecutionID sets the admin execution ID.
func (s *Set) SetExecutionID(id int64) {
	s.addInt64(ExecutionIDKey, id)
}

func checkRecordCount(count int64) error {
	if count < RecordCountUnavailable {
		return malformed(RecordCountKey, "want a count, or -1 for unavailable, got %d", count)
	}
	return nil
}

func (s *Set) getInt64(key string) (n int64, ok bool, err error) {
	value, ok := s.Get(key)
	if !ok {
		return 0, false, nil
	}
	if len(value) != int64Size {
		return 0, false, malformed(key, "want %d bytes, got %d", int64Size, len(value))
	}
	return int64(binary.BigEndian.Uint64(value)), true, nil
}

func (s *Set) addInt64(key string, n int64) {
	s.Add(key, binary.BigEndian.AppendUint64(nil, uint64(n)))
}

func malformed(key, format string, args ...any) error {
	return fmt.Errorf("%w %q: %w", ErrMalformed, key, fmt.Errorf(format, args...))
}
