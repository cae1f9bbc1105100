package protocol

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// model is the rules for Add in their plainest form: a list for the LRU, and for
// each pending call its own note of whether the ID is there.
type model struct {
	capacity       int
	ttl            window.Stamp
	recent         []modelEntry // oldest first
	pending        []*modelCall
	unreportedWins map[string]bool
}

type modelEntry struct {
	id        string
	added     window.Stamp
	partition int32
}

type modelCall struct {
	id        string
	action    record.Action
	known     *modelEntry
	abandoned bool
	real      *Call
	seq       uint64
}

func (m *model) index(id string) int {
	return slices.IndexFunc(m.recent, func(e modelEntry) bool { return e.id == id })
}

func (m *model) fresh(e *modelEntry, now window.Stamp) bool {
	return e != nil && (m.ttl == 0 || now < e.added+m.ttl)
}

func (m *model) lookup(id string, now window.Stamp) *modelEntry {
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

func (m *model) apply(r record.Record, now window.Stamp) {
	switch r.Action {
	case record.Clear:
		m.forget(func(e modelEntry) bool { return e.partition == r.Partition })
	case record.ClearAll:
		m.forget(func(modelEntry) bool { return true })
	case record.Remove:
		m.forget(func(e modelEntry) bool { return e.id == r.IDs[0] })
	case record.Add:
		for _, id := range r.IDs {
			if !m.knows(id, func(e *modelEntry) bool { return m.fresh(e, now) }) {
				delete(m.unreportedWins, id)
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
func (m *model) begin(k *modelCall) {
	if i := slices.IndexFunc(m.pending, func(older *modelCall) bool { return older.id == k.id }); i >= 0 {
		k.known = m.pending[i].known
	} else if i := m.index(k.id); i >= 0 {
		k.known = new(m.recent[i])
	}
	m.pending = append(m.pending, k)
}

// modelRun drives a core and the model with the same steps.
type modelRun struct {
	core  *Replica
	model model
	now   window.Stamp
	wire  []record.Record
	// next is, by partition, the offset of the next record, and unread has those that were only acked.
	next   [modelPartitions]int64
	unread []record.Record
}

func (r *modelRun) mono() time.Duration {
	return time.UnixMilli(int64(r.now)).Sub(logStart)
}

const modelPartitions = 2

func drawID(t *rapid.T) string {
	return rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"}).Draw(t, "id")
}

func (r *modelRun) Add(t *rapid.T) {
	id := drawID(t)
	k := r.core.StartAdd([]string{id}, []window.Key{r.core.cfg.Hasher.Key(id)}, r.mono())
	r.core.SubmitSome(k)
	e := r.model.lookup(id, r.now)
	if (e != nil) != k.Finished() {
		t.Fatalf("Add(%s): answered from memory = %v, cached in the model = %v", id, k.Finished(), e != nil)
	}
	if e == nil {
		r.model.begin(&modelCall{id: id, action: record.Add, real: k})
		return
	}
	if want := r.model.unreportedWins[id]; k.writes[0].result != want {
		t.Fatalf("Add(%s) from memory = %v, want %v", id, k.writes[0].result, want)
	}
	r.core.Leave(k)
	delete(r.model.unreportedWins, id)
	r.model.put(*e)
}

func (r *modelRun) Remove(t *rapid.T) {
	id := drawID(t)
	k := r.core.StartRemove([]string{id}, []window.Key{r.core.cfg.Hasher.Key(id)})
	r.core.SubmitSome(k)
	r.model.begin(&modelCall{id: id, action: record.Remove, real: k})
}

func (r *modelRun) Flush(*rapid.T) {
	for _, rec := range r.core.Flush(nil, 1<<10, r.mono()) {
		r.wire = append(r.wire, rec)
		sent := r.core.partitions[rec.Partition].sent
		i, _ := findSent(sent, rec.Token.Seq)
		for _, k := range r.model.pending {
			if k.real == sent[i].writes[0].call {
				k.seq = rec.Token.Seq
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
		r.core.WriteFailed(record.HomePartition(k.id, modelPartitions), k.seq, errors.New("timed out"))
	}
	r.core.GiveUpAdd(k.real)
}

func (r *modelRun) ReadOwn(t *rapid.T) {
	if len(r.wire) == 0 {
		t.Skip("nothing was sent")
	}
	rec := r.wire[0]
	r.wire = r.wire[1:]
	i := slices.IndexFunc(r.model.pending, func(k *modelCall) bool { return k.seq == rec.Token.Seq })
	k := r.model.pending[i]
	wasThere := r.model.fresh(k.known, r.now)
	r.store(t, rec, rapid.Bool().Draw(t, "acked first"))
	r.model.pending = slices.Delete(r.model.pending, i, i+1)

	want := wasThere
	if k.action == record.Add {
		want = !wasThere || r.model.unreportedWins[k.id]
		r.model.unreportedWins[k.id] = want && k.abandoned
	}
	if k.abandoned {
		return
	}
	if got := k.real.writes[0].result; !k.real.Finished() || k.real.err != nil || got != want {
		t.Fatalf("%v(%s) = %v, %v; want %v", k.action, k.id, got, k.real.err, want)
	}
	r.core.Leave(k.real)
}

func (r *modelRun) ReadForeign(t *rapid.T) {
	id := drawID(t)
	rec := record.Record{Partition: record.HomePartition(id, modelPartitions)}
	rec.Action = rapid.SampledFrom([]record.Action{
		record.Add, record.Add, record.Add, record.Add, record.Remove, record.Remove,
		record.Clear, record.ClearAll, record.Marker, record.Unreadable,
	}).Draw(t, "action")
	if rec.Action == record.Add || rec.Action == record.Remove {
		rec.IDs = []string{id}
	}
	if second := drawID(t); rec.Action == record.Add && record.HomePartition(second, modelPartitions) == rec.Partition {
		rec.IDs = append(rec.IDs, second)
	}
	r.store(t, rec, false)
}

// store puts a record in the log, and has the replica apply it: from its ack alone, if it will.
func (r *modelRun) store(t *rapid.T, rec record.Record, acked bool) {
	rec.Time, rec.Offset = time.UnixMilli(int64(r.now)), r.next[rec.Partition]
	r.next[rec.Partition]++
	r.unread = append(r.unread, rec)
	r.model.apply(rec, r.now)
	if acked {
		r.core.Ack(rec.Partition, rec.Token.Seq, rec.Offset, r.mono())
	}
	if r.core.partitions[rec.Partition].next == rec.Offset {
		r.ReadAcked(t)
	}
}

func (r *modelRun) ReadAcked(t *rapid.T) {
	if err := r.core.Apply(r.unread, r.mono()); err != nil {
		t.Fatal(err)
	}
	r.unread = nil
}

func (r *modelRun) Wait(t *rapid.T) {
	r.now += window.Stamp(rapid.IntRange(1, 6).Draw(t, "milliseconds"))
}

func (r *modelRun) Check(t *rapid.T) {
	maps.DeleteFunc(r.model.unreportedWins, func(id string, unreportedWins bool) bool {
		return !unreportedWins || !r.model.knows(id, func(*modelEntry) bool { return true })
	})
	if len(r.core.unreportedWins) > len(r.model.unreportedWins) {
		t.Fatalf("%d wins are unreported, want %v", len(r.core.unreportedWins), r.model.unreportedWins)
	}
	var want []window.Key
	for _, e := range r.model.recent {
		want = append(want, r.core.cfg.Hasher.Key(e.id))
		if got := r.core.Contains(want[len(want)-1], r.mono()); got != r.model.fresh(&e, r.now) {
			t.Fatalf("Contains(%s) = %v", e.id, got)
		}
	}
	if got := slices.Collect(r.core.window.Keys); !slices.Equal(got, want) {
		t.Fatalf("the cache's order differs from the model's %v", r.model.recent)
	}
	if len(r.model.pending) == 0 && (r.core.watches.len > 0 || r.core.pending > 0 || r.core.doubtful > 0) {
		t.Fatalf("with no call pending: %d watches, %d pending, %d doubtful", r.core.watches.len, r.core.pending, r.core.doubtful)
	}
}

// The core must give the model's answers and keep its order of eviction, however
// calls, acks, rivals' records, failures and expiry interleave.
func TestCoreMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := Config{Capacity: rapid.IntRange(1, 5).Draw(t, "capacity")}
		cfg.TTL = rapid.SampledFrom([]time.Duration{0, 10 * time.Millisecond}).Draw(t, "ttl")
		run := &modelRun{
			core:  newTestCore(cfg, 1, modelPartitions),
			model: model{capacity: cfg.Capacity, ttl: window.Stamp(cfg.TTL.Milliseconds()), unreportedWins: map[string]bool{}},
			now:   stampOf(logStart),
		}
		t.Repeat(rapid.StateMachineActions(run))
	})
}
