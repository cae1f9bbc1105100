package rules

import (
	"cmp"
	"maps"
	"slices"

	"github.com/seenlog/seenlog/internal/record"
)

// Journal is what the entries of a relay's journal come to. Every replica follows it, and finds the same.
// Its maps are for reading only. The values in them are replaced, and never changed.
type Journal struct {
	Settings record.Settings // of revision 0 if there are none
	Floors   map[int32]int64
	Sessions map[int64]record.OpenSession
	Streams  map[record.Place]record.Stream

	Next        int64 // the offset of the next entry
	SnapshotEnd int64 // where the latest snapshot ends
	runs        uint32
}

// NewJournal starts from a snapshot, or from the zero one. The caller applies the entries from Next on.
func NewJournal(from record.Snapshot) *Journal {
	j := &Journal{
		Settings: from.Settings, Floors: map[int32]int64{}, Sessions: map[int64]record.OpenSession{}, Streams: map[record.Place]record.Stream{},
		Next: from.To, SnapshotEnd: from.To, runs: from.Runs,
	}
	maps.Copy(j.Floors, from.Floors)
	maps.Copy(j.Sessions, from.Sessions)
	for _, stream := range from.Streams {
		j.Streams[stream.Place] = stream
	}
	return j
}

// Snapshot returns all that a reader needs of the entries so far.
func (j *Journal) Snapshot() *record.Snapshot {
	return &record.Snapshot{
		To: j.Next, Settings: j.Settings, Runs: j.runs, Floors: maps.Clone(j.Floors), Sessions: maps.Clone(j.Sessions),
		Streams: slices.SortedFunc(maps.Values(j.Streams), func(a, b record.Stream) int { return ComparePlaces(a.Place, b.Place) }),
	}
}

// ComparePlaces orders by topic, and then by partition.
func ComparePlaces(a, b record.Place) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Apply takes the entry at an offset. It passes over one that it has had.
func (j *Journal) Apply(offset int64, entry record.Entry) {
	if offset < j.Next {
		return
	}
	j.Next = offset + 1
	switch {
	case entry.Settings != nil && entry.Settings.Revision != j.Settings.Revision+1:
		return // another replica came first, so its floors do not count either
	case entry.Settings != nil:
		j.Settings = *entry.Settings
	case entry.Open != nil:
		j.open(offset, *entry.Open)
	case entry.Note != nil:
		j.note(entry.Note)
	case entry.Snapshot != nil:
		j.SnapshotEnd = max(j.SnapshotEnd, entry.Snapshot.To)
	}
	for shard, floor := range entry.Floors {
		j.Floors[shard] = max(j.Floors[shard], floor)
	}
}

// Untouched reports whether every stream is where it began, with nothing claimed, and no session could change that.
func (j *Journal) Untouched() bool {
	for _, s := range j.Streams {
		atStart := len(s.Runs) == 1 && len(s.FormerRuns) == 0 && s.Next == s.Runs[0].From
		if !atStart || s.Reach > s.Next || s.Pending != nil {
			return false
		}
	}
	return len(j.Sessions) == 0 && !j.Settings.Migrating && j.Settings.Leftovers == ""
}

// HasBegun reports whether a session has decided, or may be deciding, where a partition of a source starts.
func (j *Journal) HasBegun(topic string) bool {
	places := slices.Collect(maps.Keys(j.Streams))
	for _, session := range j.Sessions {
		places = append(places, session.Places...)
	}
	return slices.ContainsFunc(places, func(p record.Place) bool { return p.Topic == topic })
}

// Holders returns the open sessions that have any of these places, the oldest first.
func (j *Journal) Holders(places []record.Place) (sessions []int64) {
	wanted := make(map[record.Place]bool, len(places))
	for _, place := range places {
		wanted[place] = true
	}
	for id, session := range j.Sessions {
		if slices.ContainsFunc(session.Places, func(p record.Place) bool { return wanted[p] }) {
			sessions = append(sessions, id)
		}
	}
	slices.Sort(sessions)
	return sessions
}

func (j *Journal) open(id int64, open record.Open) {
	session := record.OpenSession{Open: open, FirstRun: j.runs + 1}
	j.runs += uint32(len(open.Places))
	for _, holder := range j.Holders(open.Places) {
		ousted := j.Sessions[holder]
		// The ousted may itself have died before it fenced those that it had ousted.
		session.Ousted = append(append(session.Ousted, ousted.Ousted...), ousted.TransactionalID)
		delete(j.Sessions, holder)
	}
	slices.Sort(session.Ousted)
	session.Ousted = slices.Compact(session.Ousted)
	j.Sessions[id] = session
}

func (j *Journal) note(note *record.Note) {
	session, open := j.Sessions[note.Session]
	if !open {
		return
	}
	change := func(index int, apply func(*record.Stream)) {
		if index < 0 || index >= len(session.Places) {
			return
		}
		if stream, known := j.Streams[session.Places[index]]; known {
			apply(&stream)
			j.Streams[stream.Place] = stream
		}
	}
	for _, stream := range note.Starts {
		j.Streams[stream.Place] = stream
	}
	for index, progress := range note.Moves {
		change(index, func(s *record.Stream) { s.Progress = progress })
	}
	for index, reach := range note.Reaches {
		change(index, func(s *record.Stream) { s.Reach = reach })
	}
	for index, offset := range note.Refused {
		change(index, func(s *record.Stream) { s.Refused = &offset })
	}
	switch {
	case note.Close:
		delete(j.Sessions, note.Session)
	case len(note.Starts) > 0: // a session starts only once it has fenced the ousted
		session.Ousted = nil
		j.Sessions[note.Session] = session
	}
}
