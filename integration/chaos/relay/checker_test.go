package relay

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const serials = 3000

// A sample is a source in which every seventh record was aborted, and the target that a faultless relay makes of it.
type sample struct{ source, target, aborted, duplicates []*kgo.Record }

func newSample(mode Mode) *sample {
	var s sample
	var offsets [Partitions]int64
	stream, seen := Stream{Seed: 1, Mode: mode}, map[uint32]bool{}
	for serial := range uint32(serials) {
		doomed := serial%7 == 3
		r := stream.Record(serial, doomed, time.Now())
		r.Offset = offsets[r.Partition]
		offsets[r.Partition]++
		if doomed {
			s.aborted = append(s.aborted, r)
			continue
		}
		s.source = append(s.source, r)
		if id := stream.ID(serial); seen[id] {
			s.duplicates = append(s.duplicates, r)
		} else {
			seen[id] = true
			s.target = append(s.target, new(*r))
		}
	}
	return &s
}

func (s *sample) verdict(mode Mode) Verdict {
	c := NewChecker(mode, serials)
	for _, r := range s.source {
		c.Source(r)
	}
	for _, r := range s.target {
		c.Target(r)
	}
	return c.Verdict()
}

func (s *sample) swapNeighbours() {
	next := 1 + slices.IndexFunc(s.target[1:], func(r *kgo.Record) bool { return r.Partition == s.target[0].Partition })
	s.target[0], s.target[next] = s.target[next], s.target[0]
}

func (s *sample) preferLaterCopy() {
	later := s.duplicates[0]
	s.target = append(slices.DeleteFunc(s.target, func(r *kgo.Record) bool { return idOf(r) == idOf(later) }), later)
	slices.SortStableFunc(s.target, func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) })
}

func idOf(r *kgo.Record) uint32 {
	l, _ := labelOf(r)
	return l.id
}

func TestCheckerFindsEachFlawAndNoOther(t *testing.T) {
	for _, c := range []struct {
		name              string
		spoil             func(*sample)
		byPartition, byID Flaw
	}{
		{"nothing", func(*sample) {}, "", ""},
		{"the first is missing", func(s *sample) { s.target = s.target[1:] }, Lost, Lost},
		{"the last is missing", func(s *sample) { s.target = s.target[:len(s.target)-1] }, Lost, Lost},
		{"a record twice", func(s *sample) { s.target = append(s.target, s.target[9]) }, Repeated, Repeated},
		{"a duplicate gets through", func(s *sample) { s.target = append(s.target, s.duplicates[9]) }, Repeated, Repeated},
		{"an aborted record", func(s *sample) { s.target = append(s.target, s.aborted[9]) }, Aborted, Aborted},
		{"a stranger's record", func(s *sample) { s.target = append(s.target, &kgo.Record{Value: []byte("from somewhere else")}) }, Foreign, Foreign},
		{"an empty record", func(s *sample) { s.target = append(s.target, &kgo.Record{}) }, Foreign, Foreign},
		{"a record whose commit failed", func(s *sample) { s.target = append(s.target, Stream{}.Record(3, false, time.Now())) }, Foreign, Foreign},
		{"no key", func(s *sample) { s.target[9].Key = nil }, Altered, Altered},
		{"a longer value", func(s *sample) { s.target[9].Value = append(slices.Clone(s.target[9].Value), 0) }, Altered, Altered},
		{"a header less", func(s *sample) { s.target[9].Headers = s.target[9].Headers[1:] }, Altered, Altered},
		{"a later timestamp", func(s *sample) { s.target[9].Timestamp = s.target[9].Timestamp.Add(time.Millisecond) }, Altered, Altered},
		{"two change places", (*sample).swapNeighbours, Reordered, ""},
		{"another partition", func(s *sample) { s.target[9].Partition++ }, Reordered, ""},
		{"a later copy", (*sample).preferLaterCopy, NotFirst, ""},
		{"the source shows an aborted record", func(s *sample) { s.source = append(s.source, s.aborted[0]) }, BadSource, BadSource},
	} {
		for mode, flaw := range map[Mode]Flaw{ByPartition: c.byPartition, ByID: c.byID} {
			s := newSample(mode)
			c.spoil(s)
			v := s.verdict(mode)
			found := slices.Collect(maps.Keys(v.Flaws))
			if flaw == "" && v.Err() != nil || flaw != "" && (v.Err() == nil || !slices.Equal(found, []Flaw{flaw})) {
				t.Errorf("%s, by %s: want the flaw %q, got: %v", c.name, mode, flaw, v.Err())
			}
		}
	}
}

func TestStreamHasTheHardCases(t *testing.T) {
	for _, mode := range []Mode{ByPartition, ByID} {
		var near, far, moved, afterAbort int
		stream := Stream{Seed: 1, Mode: mode}
		for _, r := range newSample(mode).source {
			l, _ := labelOf(r)
			switch {
			case l.id == l.serial:
				continue
			case l.serial-l.id <= 100:
				near++
			case l.serial-l.id > serials/4:
				far++
			}
			if stream.Record(l.id, false, time.Now()).Partition != r.Partition {
				moved++
			}
			if l.id%7 == 3 {
				afterAbort++
			}
		}
		if min(near, far, afterAbort) < 20 || (moved > 0) != (mode == ByID) {
			t.Errorf("by %s, of the copies %d are near, %d far, %d on another partition and %d after an abort", mode, near, far, moved, afterAbort)
		}
	}
}
