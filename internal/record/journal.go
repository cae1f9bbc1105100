package record

import (
	"encoding/json"
	"fmt"
)

// The relay's other two topics are named after its claims topic.
const (
	JournalSuffix  = "-journal"
	VerdictsSuffix = "-verdicts"
)

// Entry is a record of a relay's journal, in JSON. At most one field is set, but that the first settings come with floors.
type Entry struct {
	Settings *Settings `json:"settings,omitempty"`
	Open     *Open     `json:"open,omitempty"`
	Note     *Note     `json:"note,omitempty"`
	// Floors has, for each shard, the offset of the claims topic below which every ID has expired.
	Floors   map[int32]int64 `json:"floors,omitempty"`
	Snapshot *Snapshot       `json:"snapshot,omitempty"`
}

// Settings are what the replicas of a relay agree on. They count only if their revision is the next.
type Settings struct {
	Revision int      `json:"revision"`
	Group    string   `json:"group"`
	Sources  []string `json:"sources"`
	Target   string   `json:"target"`
	TargetID string   `json:"target_id"`
	// Fold is the partition count of a target that had fewer than a source: partition p goes to p modulo that.
	// If it is 0, p goes to p, and the target grows with the sources.
	Fold     int32  `json:"fold,omitempty"`
	ClaimsID string `json:"claims_id"`
	Shards   int32  `json:"shards"`
	Rule     string `json:"rule"` // how IDs are read
	TTL      int64  `json:"ttl_ms"`
	// Since says where the sources start for which a time was given when they were added.
	Since map[string]Since `json:"since,omitempty"`
	// Migrating is set while a changelog of version 1 is carried over. No session opens meanwhile.
	Migrating bool `json:"migrating,omitempty"`
	// Leftovers names the topic of the routed records that a migration found, until they are copied.
	Leftovers string `json:"leftovers,omitempty"`
	// TTLs is set once the TTL has been changed, so that a tool can judge what was copied before.
	TTLs TTLHistory `json:"ttls,omitzero"`
}

// TTLHistory has the shortest and the longest TTL so far, and the time of the last change, all in milliseconds.
type TTLHistory struct {
	Shortest  int64 `json:"shortest_ms"`
	Longest   int64 `json:"longest_ms"`
	ChangedAt int64 `json:"changed_ms"`
}

// Since is the time at which a source's partitions start, unless the group has an offset. Those that are added later start at their first record.
type Since struct {
	UnixMilli  int64 `json:"ms"`
	Partitions int32 `json:"partitions"`
}

// Place is a partition of a source.
type Place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p Place) String() string { return fmt.Sprintf("%q partition %d", p.Topic, p.Partition) }

// Open starts a session, which is known by this entry's offset. It ends every session that has one of its places.
type Open struct {
	Member          string  `json:"member"`
	TransactionalID string  `json:"transactional_id"`
	Places          []Place `json:"places"`
}

// Note changes a session's streams. It counts only while the session is open.
type Note struct {
	Session int64    `json:"session"`
	Starts  []Stream `json:"starts,omitempty"`
	// The keys of these three are indexes into the session's places.
	Moves   map[int]Progress `json:"moves,omitempty"`
	Reaches map[int]int64    `json:"reaches,omitempty"`
	Refused map[int]int64    `json:"refused,omitempty"`
	Close   bool             `json:"close,omitempty"`
}

// Position is the offset to read next, and the leader epoch of the record before it, or -1.
type Position struct {
	Next  int64 `json:"next"`
	Epoch int32 `json:"epoch"`
}

// Progress is how far a stream has been copied for certain, and the commit that may have followed.
type Progress struct {
	Position
	Pending *Pending `json:"pending,omitempty"`
}

// Pending is a commit whose outcome the target knows: the producer's first marker after that copy.
type Pending struct {
	Position         // if it committed
	ProducerID int64 `json:"producer"`
	Partition  int32 `json:"partition"` // of the target
	LastCopy   int64 `json:"last_copy"` // its offset there
}

// Stream is what the journal knows of a place.
type Stream struct {
	Place
	TopicID  string `json:"topic_id"`
	TargetID string `json:"target_id"` // of the topic that Pending is about
	Progress
	// Reach is above every offset that was ever claimed.
	Reach int64 `json:"reach"`
	// Runs number the offsets from Next on. Each lasts until the next one's From.
	Runs []Run `json:"runs"`
	// FormerRuns are the latest numbers that it has had before, so that a tool can say where an old claim was read.
	FormerRuns []uint32 `json:"former_runs,omitempty"`
	// An operator has skipped the offsets below SkipTo. Those below CheckTo may hold winners.
	CheckTo int64 `json:"check_to,omitempty"`
	SkipTo  int64 `json:"skip_to,omitempty"`
	// Refused is the offset of the record at which the relay last stopped.
	Refused *int64 `json:"refused,omitempty"`
	// Abandoned are ranges of which the shards may not have heard yet.
	Abandoned []Range `json:"abandoned,omitempty"`
	// Lost is set once the partition has been recreated or truncated, so that a tool knows which copies may have no original.
	Lost LostLog `json:"lost,omitzero"`
}

// LostLog says when a stream was last found to have lost its log, and where its partition of the target ended then.
type LostLog struct {
	UnixMilli int64 `json:"ms"`
	TargetEnd int64 `json:"target_end"`
}

// Run gives a number to a stream's offsets. No offset is copied or dropped twice under one number.
type Run struct {
	From   int64  `json:"from"`
	Number uint32 `json:"number"`
}

// OpenSession is a session that has not ended.
type OpenSession struct {
	Open
	// FirstRun is a run number that is new, for its first place. The other places have those that follow.
	FirstRun uint32 `json:"first_run"`
	// Ousted are the transactional IDs of the sessions that it ended.
	Ousted []string `json:"ousted,omitempty"`
}

// Snapshot is what the entries below an offset come to.
type Snapshot struct {
	To       int64                 `json:"to"`
	Settings Settings              `json:"settings"`
	Runs     uint32                `json:"runs"` // the last number that was given out
	Floors   map[int32]int64       `json:"floors"`
	Sessions map[int64]OpenSession `json:"sessions"`
	Streams  []Stream              `json:"streams"`
}

// Value returns the record's value.
func (e Entry) Value() []byte {
	value, _ := json.Marshal(e) // these types always marshal
	return value
}

// DecodeEntry reads a record of the journal. Its errors are those of [DecodeChange].
func DecodeEntry(m *Message) (e Entry, err error) {
	if err := checkRelayHeader(m); err != nil {
		return e, err
	}
	if err := json.Unmarshal(m.Value, &e); err != nil {
		return Entry{}, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return e, nil
}
