package repository

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/broadcast"
)

// model is the rules for Add in their plainest form: a list for the LRU, and for
// each pending call its own note of whether the ID is there.
type model struct {
	capacity int
	ttl      stamp
	recent   []modelEntry // oldest first
	pending  []*modelCall
	untold   map[string]bool
}

type modelEntry struct {
	id        string
	added     stamp
	partition int32
}

type modelCall struct {
	id        string
	action    broadcast.Action
	known     *modelEntry
	abandoned bool
	real      *call
	seq       uint64
}

func (m *model) index(id string) int {
	return slices.IndexFunc(m.recent, func(e modelEntry) bool { return e.id == id })
}

func (m *model) fresh(e *modelEntry, now stamp) bool {
	return e != nil && (m.ttl == 0 || now < e.added+m.ttl)
}

func (m *model) lookup(id string, now stamp) *modelEntry {
	if i := m.index(id); i >= 0 && m.fresh(&m.recent[i], now) {
		return &m.recent[i]
	}
	return nil
}

func (m *model) forget(gone func(modelEntry) bool) {
	m.recent = slices.DeleteFunc(m.recent, gone)
	for _, k := range m.pending {
		if k.known != nil && gone(*k.known) {
			k.known = nil
		}
	}
}

func (m *model) put(e modelEntry) {
	m.recent = append(slices.DeleteFunc(m.recent, func(old modelEntry) bool { return old.id == e.id }), e)
	m.recent = m.recent[max(0, len(m.recent)-m.capacity):]
}

func (m *model) apply(r broadcast.Record, now stamp) {
	switch r.Action {
	case broadcast.Clear:
		m.forget(func(e modelEntry) bool { return e.partition == r.Partition })
	case broadcast.ClearAll:
		m.forget(func(modelEntry) bool { return true })
	case broadcast.Remove:
		m.forget(func(e modelEntry) bool { return e.id == r.IDs[0] })
	case broadcast.Add:
		for _, id := range r.IDs {
			if !m.knows(id, func(e *modelEntry) bool { return m.fresh(e, now) }) {
				delete(m.untold, id)
			}
			e := modelEntry{id, now, r.Partition}
			m.put(e)
			for _, k := range m.pending {
				if k.id == id {
					k.known = &e
				}
			}
		}
	}
}

// knows reports whether the cache or a pending call has an entry for the ID that counts.
func (m *model) knows(id string, counts func(*modelEntry) bool) bool {
	i := m.index(id)
	return i >= 0 && counts(&m.recent[i]) ||
		slices.ContainsFunc(m.pending, func(k *modelCall) bool { return k.id == id && k.known != nil && counts(k.known) })
}

// begin notes what is known of the ID: what an older pending call knows, else the cache.
func (m *model) begin(k *modelCall, now stamp) {
	if i := slices.IndexFunc(m.pending, func(older *modelCall) bool { return older.id == k.id }); i >= 0 {
		k.known = m.pending[i].known
	} else if e := m.lookup(k.id, now); e != nil {
		k.known = new(*e)
	}
	m.pending = append(m.pending, k)
}

// modelRun drives a core and the model with the same steps.
type modelRun struct {
	core  *core
	model model
	now   stamp
	wire  []broadcast.Record
}

const modelPartitions = 2

func drawID(t *rapid.T) string {
	return rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"}).Draw(t, "id")
}

func (r *modelRun) Add(t *rapid.T) {
	id := drawID(t)
	k := r.core.startAdd([]string{id}, []fingerprint{r.core.hasher.of(id)}, r.now)
	r.core.submitSome(k, 0)
	e := r.model.lookup(id, r.now)
	if (e != nil) != k.finished() {
		t.Fatalf("Add(%s): answered from memory = %v, cached in the model = %v", id, k.finished(), e != nil)
	}
	if e == nil {
		r.model.recent = slices.DeleteFunc(r.model.recent, func(e modelEntry) bool { return e.id == id }) // expired
		r.model.begin(&modelCall{id: id, action: broadcast.Add, real: k}, r.now)
		return
	}
	if want := r.model.untold[id]; k.ops[0].result != want {
		t.Fatalf("Add(%s) from memory = %v, want %v", id, k.ops[0].result, want)
	}
	r.core.leave(k)
	delete(r.model.untold, id)
	r.model.put(*e)
}

func (r *modelRun) Remove(t *rapid.T) {
	id := drawID(t)
	k := r.core.startEach(broadcast.Remove, []string{id}, []fingerprint{r.core.hasher.of(id)}, r.now)
	r.core.submitSome(k, 0)
	r.model.begin(&modelCall{id: id, action: broadcast.Remove, real: k}, r.now)
}

func (r *modelRun) Flush(*rapid.T) {
	for _, record := range r.core.flush(nil, 1<<10, 0) {
		r.wire = append(r.wire, record)
		l := &r.core.lanes[record.Partition]
		i, _ := l.find(record.Token.Seq)
		for _, k := range r.model.pending {
			if k.real == l.flights[i].ops[0].call {
				k.seq = record.Token.Seq
			}
		}
	}
}

func (r *modelRun) GiveUp(t *rapid.T) {
	if len(r.model.pending) == 0 {
		t.Skip("nothing is pending")
	}
	k := rapid.SampledFrom(r.model.pending).Draw(t, "call")
	if k.abandoned || k.seq == 0 {
		t.Skip("not waiting for a sent record")
	}
	k.abandoned = true
	if rapid.Bool().Draw(t, "reported as failed") {
		r.core.writeFailed(broadcast.HomePartition(k.id, modelPartitions), k.seq, errors.New("timed out"))
	}
	r.core.giveUpAdd(k.real)
}

func (r *modelRun) ReadOwn(t *rapid.T) {
	if len(r.wire) == 0 {
		t.Skip("nothing was sent")
	}
	record := r.wire[0]
	r.wire = r.wire[1:]
	i := slices.IndexFunc(r.model.pending, func(k *modelCall) bool { return k.seq == record.Token.Seq })
	k := r.model.pending[i]
	wasThere := r.model.fresh(k.known, r.now)
	r.read(record)
	r.model.pending = slices.Delete(r.model.pending, i, i+1)

	want := wasThere
	if k.action == broadcast.Add {
		want = !wasThere || r.model.untold[k.id]
		r.model.untold[k.id] = want && k.abandoned
	}
	if k.abandoned {
		return
	}
	if got := k.real.ops[0].result; !k.real.finished() || k.real.err != nil || got != want {
		t.Fatalf("%v(%s) = %v, %v; want %v", k.action, k.id, got, k.real.err, want)
	}
	r.core.leave(k.real)
}

func (r *modelRun) ReadForeign(t *rapid.T) {
	id := drawID(t)
	record := broadcast.Record{Partition: broadcast.HomePartition(id, modelPartitions)}
	record.Action = rapid.SampledFrom([]broadcast.Action{
		broadcast.Add, broadcast.Add, broadcast.Add, broadcast.Add, broadcast.Remove, broadcast.Remove,
		broadcast.Clear, broadcast.ClearAll, broadcast.Marker, broadcast.Unreadable,
	}).Draw(t, "action")
	if record.Action == broadcast.Add || record.Action == broadcast.Remove {
		record.IDs = []string{id}
	}
	if second := drawID(t); record.Action == broadcast.Add && broadcast.HomePartition(second, modelPartitions) == record.Partition {
		record.IDs = append(record.IDs, second)
	}
	r.read(record)
}

func (r *modelRun) read(record broadcast.Record) {
	record.Time = time.UnixMilli(int64(r.now))
	r.core.apply(&record, 0)
	r.model.apply(record, r.now)
}

func (r *modelRun) Wait(t *rapid.T) {
	r.now += stamp(rapid.IntRange(1, 6).Draw(t, "milliseconds"))
}

func (r *modelRun) Check(t *rapid.T) {
	maps.DeleteFunc(r.model.untold, func(id string, untold bool) bool {
		return !untold || !r.model.knows(id, func(*modelEntry) bool { return true })
	})
	if len(r.core.untold) > len(r.model.untold) {
		t.Fatalf("%d wins are untold, want %v", len(r.core.untold), r.model.untold)
	}
	var want []fingerprint
	for _, e := range r.model.recent {
		want = append(want, r.core.hasher.of(e.id))
		if got := r.core.contains(want[len(want)-1], r.now); got != r.model.fresh(&e, r.now) {
			t.Fatalf("Contains(%s) = %v", e.id, got)
		}
	}
	if got := r.core.cache.lru.Keys(); !slices.Equal(got, want) {
		t.Fatalf("the cache's order differs from the model's %v", r.model.recent)
	}
	if len(r.model.pending) == 0 && (r.core.watches.len > 0 || r.core.pending > 0 || r.core.strays > 0) {
		t.Fatalf("with no call pending: %d watches, %d pending, %d strays", r.core.watches.len, r.core.pending, r.core.strays)
	}
}

// The core must give the model's answers and keep its order of eviction, however
// calls, rivals' records, failures and expiry interleave.
func TestCoreMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := Config{Capacity: rapid.IntRange(1, 5).Draw(t, "capacity")}
		cfg.TTL = rapid.SampledFrom([]time.Duration{0, 10 * time.Millisecond}).Draw(t, "ttl")
		run := &modelRun{
			core:  newTestCore(cfg, 1, modelPartitions),
			model: model{capacity: cfg.Capacity, ttl: stamp(cfg.TTL.Milliseconds()), untold: map[string]bool{}},
			now:   1 << 41,
		}
		t.Repeat(rapid.StateMachineActions(run))
	})
}
