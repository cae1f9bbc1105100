package repository

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// forgetBed is a replica on a broker of its own.
type forgetBed struct {
	*Repository
	t *testing.T
}

func newForgetBed(t *testing.T, brokers []string, cfg Config) forgetBed {
	t.Helper()
	cfg.Brokers, cfg.Topic, cfg.Strict = brokers, "seen", true
	repo, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { repo.Close() })
	return forgetBed{repo, t}
}

func (b forgetBed) must(_ any, err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// here returns the topic's present end, as a cut would.
func (b forgetBed) here() map[int32]int64 {
	b.t.Helper()
	ends, err := b.log.Ends(b.t.Context())
	b.must(nil, err)
	offsets := map[int32]int64{}
	for p, end := range ends {
		offsets[int32(p)] = end
	}
	return offsets
}

// camel writes a record as Camel would, to partition 0.
func (b forgetBed) camel(id, action string, at time.Time) {
	b.t.Helper()
	recordtest.New(b.t, b.cfg.Brokers).Write("seen", &kafka.Message{Key: []byte(id), Value: []byte(action), Timestamp: at})
}

func (b forgetBed) wantForgotten(opts ForgetOptions, want ...string) Forgotten {
	b.t.Helper()
	var got []string
	opts.OnID = func(id string) error { got = append(got, id); return nil }
	result, err := b.Forget(b.t.Context(), opts)
	if err != nil || result.IDs != int64(len(want)) || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		b.t.Fatalf("forgot %d IDs %q, %v; want %q", result.IDs, got, err, want)
	}
	return result
}

func (b forgetBed) wantSeen(want bool, ids ...string) {
	b.t.Helper()
	for _, id := range ids {
		if seen, err := b.Contains(b.t.Context(), id); err != nil || seen != want {
			b.t.Errorf("Contains(%q) = %v, %v; want %v", id, seen, err, want)
		}
	}
}

// The forgetting replica remembers one ID, so it can only go by the topic.
func TestForgetRemovesWhatCameAfterThePointOnEveryReplica(t *testing.T) {
	t.Parallel()
	brokers := faketest.New(t).ListenAddrs()
	writer := newForgetBed(t, brokers, Config{Partitions: 3, Packed: true})
	before, after := recordtest.IDs("before", 20), append(recordtest.IDs("after", 20), "\xff")
	writer.must(writer.AddBatch(t.Context(), before))
	point := writer.here()
	writer.must(writer.AddBatch(t.Context(), after))

	end := writer.here()
	newForgetBed(t, brokers, Config{ReadOnly: true}).wantForgotten(ForgetOptions{Offsets: point, DryRun: true}, after...)
	writer.wantForgotten(ForgetOptions{Offsets: point, DryRun: true}, after...)
	for p, offset := range writer.here() {
		if offset != end[p] {
			t.Errorf("a dry run wrote to partition %d", p)
		}
	}

	operator := newForgetBed(t, brokers, Config{Capacity: 1})
	operator.wantForgotten(ForgetOptions{Offsets: point}, after...)
	for _, replica := range []forgetBed{writer, newForgetBed(t, brokers, Config{})} {
		replica.wantSeen(true, before...)
		replica.wantSeen(false, after...)
	}
	operator.wantForgotten(ForgetOptions{Offsets: point}) // nothing is left
}

func TestForgetGoesByAnyAddAfterThePoint(t *testing.T) {
	t.Parallel()
	cluster := faketest.New(t)
	b := newForgetBed(t, cluster.ListenAddrs(), Config{})
	point := time.Now().Add(time.Hour) // clear of the replica's own records
	b.camel("early", "add", point.Add(-time.Millisecond))
	b.camel("both", "add", point.Add(-time.Millisecond))
	b.camel("both", "add", point)
	b.camel("slow clock", "add", point.Add(-time.Minute))
	b.camel("gone", "add", point)
	b.camel("gone", "remove", point)
	b.camel("junk", "junk", point)

	b.wantForgotten(ForgetOptions{Since: point, DryRun: true}, "both", "slow clock")
	cluster.Compact()
	b.wantForgotten(ForgetOptions{Since: point}, "both", "slow clock")
	b.wantSeen(true, "early")
	b.wantSeen(false, "both", "slow clock")
}

func TestForgetSparesAnIDOnlyForARecordInItsPartition(t *testing.T) {
	f := forgetting{gathered: map[string]int32{}, result: Forgotten{To: []int64{1, 1, 1}}}
	for _, r := range []broadcast.Record{
		{Action: broadcast.Add, IDs: []string{"kept", "removed"}},
		{Action: broadcast.Add, IDs: []string{"cleared"}, Partition: 1},
		{Action: broadcast.Claim, IDs: []string{"leased"}},
		{Action: broadcast.Add, IDs: []string{"too late"}, Offset: 1},
		{Action: broadcast.Remove, IDs: []string{"removed"}},
		{Action: broadcast.Remove, IDs: []string{"kept"}, Partition: 1},
		{Action: broadcast.Clear, Partition: 1},
		{Action: broadcast.ClearAll, Partition: 2},
	} {
		f.gather(&r)
	}
	if _, kept := f.gathered["kept"]; !kept || len(f.gathered) != 1 {
		t.Errorf("gathered %v", f.gathered)
	}
}

func TestForgetKeepsToItsBudgetAndLeavesNewIDs(t *testing.T) {
	t.Parallel()
	b := newForgetBed(t, faketest.New(t).ListenAddrs(), Config{Partitions: 2, Capacity: 5000})
	point, ids := b.here(), recordtest.IDs("id", 2000)
	b.must(b.AddBatch(t.Context(), ids))

	f, most := forgetting{repo: b.Repository, budget: 1}, 0
	f.opts = ForgetOptions{Offsets: point, OnID: func(string) error {
		if most == 0 {
			b.must(b.Add(t.Context(), "meanwhile"))
		}
		most = max(most, len(f.gathered))
		return nil
	}}
	b.must(nil, f.run(t.Context()))
	if f.result.IDs != 2000 || !f.result.UpperBound || most > 500 {
		t.Errorf("forgot %d IDs, holding up to %d", f.result.IDs, most)
	}
	b.wantSeen(true, "meanwhile")
	if size := b.Stats().CacheSize; size != 1 {
		t.Errorf("%d IDs are left", size)
	}
}

func TestForgetSaysWhenThePointHasLeftTheTopic(t *testing.T) {
	t.Parallel()
	cluster := faketest.New(t)
	b := newForgetBed(t, cluster.ListenAddrs(), Config{})
	early := b.here()
	b.must(b.Add(t.Context(), "deleted"))
	late := b.here()
	b.must(b.Add(t.Context(), "stored"))
	b.must(nil, cluster.DeleteRecords("seen", 0, late[0]))

	if !b.wantForgotten(ForgetOptions{Offsets: early, DryRun: true}, "stored").Truncated ||
		!b.wantForgotten(ForgetOptions{Since: time.Unix(1, 0), DryRun: true}, "stored").Truncated ||
		b.wantForgotten(ForgetOptions{Offsets: late, DryRun: true}, "stored").Truncated {
		t.Error("only the points before the first record are truncated")
	}
}

func TestForgetRefusals(t *testing.T) {
	t.Parallel()
	brokers := faketest.New(t).ListenAddrs()
	b := newForgetBed(t, brokers, Config{Partitions: 2})
	b.must(b.Add(t.Context(), "a"))
	for name, opts := range map[string]ForgetOptions{
		"no point":            {},
		"two points":          {Since: time.Now(), Offsets: map[int32]int64{0: 0, 1: 0}},
		"another topic's cut": {Offsets: map[int32]int64{}},
		"a partition short":   {Offsets: map[int32]int64{0: 0}},
		"a partition over":    {Offsets: map[int32]int64{0: 0, 1: 0, 2: 0}},
		"beyond the end":      {Offsets: map[int32]int64{0: 0, 1: 99}},
		"negative":            {Offsets: map[int32]int64{0: 0, 1: -1}},
	} {
		if _, err := b.Forget(t.Context(), opts); !errors.Is(err, ErrBadPoint) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	b.wantSeen(true, "a")

	inMemory, err := NewMemory(Config{})
	b.must(nil, err)
	defer inMemory.Close()
	b.must(nil, b.Close())
	for want, repo := range map[error]*Repository{
		ErrReadOnly: newForgetBed(t, brokers, Config{ReadOnly: true}).Repository, ErrClosed: b.Repository, errors.ErrUnsupported: inMemory,
	} {
		if _, err := repo.Forget(t.Context(), ForgetOptions{Since: time.Now()}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
