package repository

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

func newTestCore(cfg Config, writer uint64, partitions int32) *core {
	c, err := newCore(cfg.settled(), newHasher(), writer)
	if err != nil {
		panic(err)
	}
	c.reset(partitions)
	return c
}

// script drives a one-partition core by hand.
type script struct {
	*core
}

func newScript(cfg Config) script {
	return script{newTestCore(cfg, 1, 1)}
}

// add starts an AddBatch and returns the records that it sends.
func (s script) add(ids ...string) (*call, []broadcast.Record) {
	keys := s.hasher.ofAll(ids)
	k := s.startAdd(ids, keys, 0)
	s.submitSome(k, 0)
	return k, s.flush(nil, 1<<10, 0)
}

func (s script) read(records ...broadcast.Record) {
	for i := range records {
		s.apply(&records[i], 0)
	}
}

// answers runs a whole AddBatch with no rival.
func (s script) answers(ids ...string) []bool {
	k, sent := s.add(ids...)
	s.read(sent...)
	defer s.leave(k)
	return results(k)
}

func results(k *call) (answers []bool) {
	for _, o := range k.ops {
		answers = append(answers, o.result)
	}
	return answers
}

func rival(action broadcast.Action, ids ...string) broadcast.Record {
	return broadcast.Record{Action: action, IDs: ids}
}

func wantAnswers(t *testing.T, got []bool, want ...bool) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRivalThatWasEvictedStillWins(t *testing.T) {
	s := newScript(Config{Capacity: 1})
	k, sent := s.add("a")
	s.read(rival(broadcast.Add, "a"), rival(broadcast.Add, "b"), sent[0])
	wantAnswers(t, results(k), false)
}

func TestRecordThatWasOvertakenFailsItsCall(t *testing.T) {
	s := newScript(Config{})
	missing, _ := s.add("a")
	wantAnswers(t, s.answers("b"), true)
	if !errors.Is(missing.err, errNotStored) {
		t.Errorf("got %v, want errNotStored", missing.err)
	}
}

func TestSmallerPartitionCountIsAdopted(t *testing.T) {
	s := script{newTestCore(Config{}, 1, 8)}
	k, _ := s.add("a")
	s.read(broadcast.Record{Action: broadcast.Marker, HashPartitions: 2}, broadcast.Record{Action: broadcast.Marker, HashPartitions: 4})
	if !errors.Is(k.err, errRehashed) {
		t.Errorf("a call that went to the old home got %v", k.err)
	}
	_, sent := s.add("b", "c", "d", "e", "f")
	for _, r := range sent {
		if r.HashPartitions != 2 || r.Partition != broadcast.HomePartition(r.IDs[0], 2) {
			t.Errorf("%+v is not hashed by 2", r)
		}
	}
}

func TestWaitingCallsShareARecordWithinTheSizeLimit(t *testing.T) {
	s := newScript(Config{Packed: true})
	var underWay []broadcast.Record
	for i := range maxWaves {
		_, sent := s.add(fmt.Sprint("early", i))
		underWay = append(underWay, sent...)
	}
	for i := range 30 {
		if _, sent := s.add(fmt.Sprintf("%098d", i)); len(sent) > 0 {
			t.Fatalf("call %d did not wait for the waves under way", i)
		}
	}
	s.read(underWay[0])
	var sizes []int
	for _, r := range s.flush(nil, 1200, 0) {
		sizes = append(sizes, len(r.IDs))
	}
	if want := []int{12, 12, 6}; !slices.Equal(sizes, want) {
		t.Errorf("got records of %v IDs, want %v", sizes, want)
	}
}

func TestFailedWritesAreBounded(t *testing.T) {
	s := newScript(Config{Packed: true})
	ids := make([]string, 4096)
	for round := range 2 * maxPending / len(ids) {
		for i := range ids {
			ids[i] = fmt.Sprint(round, "/", i)
		}
		k, _ := s.add(ids...)
		s.loseFlights(0, errors.New("lost"))
		s.giveUpAdd(k)
	}
	if s.pending != 0 || s.strays > maxPending || s.watches.len > maxPending {
		t.Errorf("%d pending, %d strays, %d watches", s.pending, s.strays, s.watches.len)
	}
}

func TestWriteIsOverdueForAsLongAsTheClientMayHoldIt(t *testing.T) {
	s := newScript(Config{})
	_, sent := s.add("a")
	if s.stillSending(0) || !s.stillSending(time.Second) {
		t.Error("a write is not overdue from the time that it was sent")
	}
	if s.read(rival(broadcast.Gap)); !s.stillSending(time.Second) {
		t.Error("a gap took the write out of the client")
	}
	if s.writeFailed(0, sent[0].Token.Seq, broadcast.ErrRefused); s.stillSending(time.Second) {
		t.Error("a refused write is overdue")
	}
}

func TestFloodOfClaimsIsBoundedAndStillBlocks(t *testing.T) {
	s := newScript(Config{})
	claim := broadcast.Record{Action: broadcast.Claim, IDs: []string{"a"}, Term: time.Second}
	const flood = 10 * maxLeasesPerID
	for seq := range uint64(flood) {
		claim.Token = broadcast.Token{Writer: 2, Seq: seq}
		s.read(claim)
	}
	key := s.hasher.of("a")
	if n := len(*s.leases.byID.get(key)); n > maxLeasesPerID {
		t.Errorf("%d leases are kept", n)
	}
	for seq := range uint64(flood - 1) {
		s.read(broadcast.Record{Action: broadcast.Release, IDs: claim.IDs, Token: claim.Token, Claim: seq})
	}
	if until := s.leases.liveUntil(key); until != time.Second {
		t.Errorf("the last lease is live until %v", until)
	}
	if s.leases.sweep(time.Second); s.leases.byID.len != 0 {
		t.Error("expired leases are kept")
	}
}

func TestLeaseWhoseAddFailedIsStillRenewed(t *testing.T) {
	s := newScript(Config{})
	ids := []string{"stored", "refused", "running"}
	keys := s.hasher.ofAll(ids)
	j := s.startJob(ids, keys, make([]Outcome, len(ids)), 0)
	claim, _ := s.claimNext(j, instant{})
	s.read(s.flush(nil, 1<<10, 0)...)
	h := s.collect(j, claim, 0, instant{})
	s.markDone(h, 0)
	s.markDone(h, 1)
	adds := s.flush(nil, 1<<10, 0)
	s.read(adds[0])
	s.writeFailed(0, adds[1].Token.Seq, errors.New("refused"))

	s.renew(h, 0)
	if got := s.flush(nil, 1<<10, 0)[0].IDs; !slices.Equal(got, ids[1:]) {
		t.Errorf("renewed %v, want %v", got, ids[1:])
	}
}

func TestFitID(t *testing.T) {
	longest := strings.Repeat("x", MaxIDLength)
	for _, text := range []string{"", "a", "\x00", longest} {
		if got := FitID(text); got != text {
			t.Errorf("FitID(%.10q) = %q", text, got)
		}
	}
	seen := map[string]bool{}
	for _, text := range []string{longest + "x", longest + "y", "\x00seenlog/clear", FitID(longest + "x")} {
		id := FitID(text)
		if id == text || seen[id] || broadcast.CheckID(id) != nil {
			t.Errorf("FitID(%.10q) = %q is not a new, valid ID", text, id)
		}
		seen[id] = true
	}
	// Stored state depends on this exact form.
	if got, want := FitID("seenlog-sha256:"), "seenlog-sha256:2d95dcbc9a50d68721585d08d8c2162274e10eaa35d46980d844abe83e718773"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
