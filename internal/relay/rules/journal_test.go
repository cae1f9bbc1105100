package rules

import (
	"reflect"
	"testing"

	"github.com/seenlog/seenlog/internal/record"
)

func TestOnlyTheFirstSettingsOfARevisionCount(t *testing.T) {
	j := NewJournal(record.Snapshot{})
	j.Apply(0, record.Entry{Settings: &record.Settings{Revision: 1, Group: "first"}, Floors: map[int32]int64{0: 5}})
	j.Apply(1, record.Entry{Settings: &record.Settings{Revision: 1, Group: "second"}, Floors: map[int32]int64{0: 9}})
	if j.Settings.Group != "first" || j.Floors[0] != 5 {
		t.Errorf("the journal has %+v and %v", j.Settings, j.Floors)
	}
}

func TestASnapshotHoldsAllOfAJournal(t *testing.T) {
	for seed := range uint64(20) {
		was := simulate(seed, "").journal.Snapshot()
		entry, err := record.DecodeEntry(&record.Message{Header: record.RelayHeader(), Value: record.Entry{Snapshot: was}.Value()})
		if err != nil {
			t.Fatal(err)
		}
		got, want := record.Entry{Snapshot: NewJournal(*entry.Snapshot).Snapshot()}, record.Entry{Snapshot: was}
		if !reflect.DeepEqual(got.Value(), want.Value()) {
			t.Fatalf("seed %d: got\n%s\nwant\n%s", seed, got.Value(), want.Value())
		}
	}
}

func TestPlanStartsAnewWhereALogHasLostRecords(t *testing.T) {
	stream := record.Stream{TopicID: "t", Reach: 30, Runs: []record.Run{{Number: 1}}}
	stream.Next = 20
	for name, c := range map[string]struct {
		source Source
		next   int64
	}{
		"it has grown again": {Source{TopicID: "t", Start: 2, End: 40, Reset: None, Truncated: 15}, 15},
		"it ends too early":  {Source{TopicID: "t", Start: 2, End: 15, Reset: None, Truncated: None}, 2},
	} {
		start := Plan(stream, c.source, 2)
		want := []record.Range{{Run: 1, From: 20, To: 30}}
		if _, run := Treat(&start.Stream, 25); start.Next != c.next || run != 2 || !reflect.DeepEqual(start.Abandoned, want) || start.Warning == "" || !start.LostLog {
			t.Errorf("%s: got %+v", name, start)
		}
	}
}
