package protocol

import (
	"errors"
	"testing"

	"github.com/seenlog/seenlog/internal/record"
)

func TestGapFailsTheCallAndKeepsItsWin(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("a")
	s.read(rival(record.Gap))
	if !errors.Is(k.err, ErrGap) {
		t.Fatalf("got %v, want the gap", k.err)
	}
	s.GiveUpAdd(k)
	s.read(sent...)
	wantAnswers(t, s.answers("a"), true)
	wantAnswers(t, s.answers("a"), false)
}

func TestRetryTakesTheWinOfTheTryThatItOvertakes(t *testing.T) {
	s := newScript(Config{})
	first, sentFirst := s.add("a")
	s.GiveUpAdd(first)
	retry, sentRetry := s.add("a")
	s.read(sentFirst[0], sentRetry[0])
	wantAnswers(t, results(retry), true)
	wantAnswers(t, s.answers("a"), false)
}

func TestFailedBatchKeepsOnlyWinsThatStillStand(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("kept", "retaken", "refused")
	s.read(sent[0], sent[1], rival(record.Remove, "retaken"), rival(record.Add, "retaken"))
	s.WriteFailed(0, sent[2].Token.Seq, errors.New("refused"))
	s.GiveUpAdd(k)

	// A second failure must hand the win on again.
	k, sent = s.add("kept", "other")
	s.WriteFailed(0, sent[0].Token.Seq, errors.New("refused"))
	s.GiveUpAdd(k)

	wantAnswers(t, s.answers("kept", "kept", "retaken", "refused"), true, false, false, true)
	if s.watches.len != 0 || s.doubtful != 0 {
		t.Errorf("%d watches and %d doubtful outlive a later record", s.watches.len, s.doubtful)
	}
}

func TestRetryTakesWinsThatTheCacheCannotHold(t *testing.T) {
	s := newScript(Config{Capacity: 1})
	first, sentFirst := s.add("a", "b", "c")
	s.GiveUpAdd(first)
	retry, sentRetry := s.add("a", "b", "c")
	s.read(append(sentFirst, sentRetry...)...)
	wantAnswers(t, results(retry), true, true, true)
}

func TestWinThatNothingHoldsIsDropped(t *testing.T) {
	s := newScript(Config{Capacity: 1})
	k, sent := s.add("a", "b", "c")
	s.read(sent[:2]...)
	s.GiveUpAdd(k)
	s.read(sent[2], rival(record.Add, "d"))
	if len(s.unreportedWins) != 0 {
		t.Errorf("%d wins outlive their IDs", len(s.unreportedWins))
	}
}

func TestAddThatAGapSwallowedKeepsItsWin(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("swallowed", "lost before", "removed", "lost after")
	s.read(rival(record.Add, "lost before"), rival(record.Gap))
	s.GiveUpAdd(k)
	s.read(rival(record.Remove, "removed"), rival(record.Add, "swallowed", "lost before", "removed", "lost after"), sent[3])
	wantAnswers(t, s.answers("swallowed", "lost before", "removed", "lost after"), true, false, false, false)
	wantAnswers(t, s.answers("swallowed"), false)
}

func TestUnreadAddThatWinsAfterARivalsRemoveOutlastsARebuild(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("a")
	s.read(rival(record.Add, "a"))
	s.CarryWins()
	s.Interrupt(errRebuilt)
	s.GiveUpAdd(k)
	s.Reset([]int64{0}, logStart, 0)
	s.read(rival(record.Add, "a"), rival(record.Remove, "a"), sent[0])
	wantAnswers(t, s.answers("a"), true)
}

func TestWinThatWasToldIsNotRevivedByAnUnreadAdd(t *testing.T) {
	s := newScript(Config{Capacity: 1})
	told, first := s.add("a")
	s.read(first...)
	s.Leave(told)
	s.read(rival(record.Add, "evicts a"))
	k, _ := s.add("a")
	s.CarryWins()
	s.Interrupt(errRebuilt)
	s.GiveUpAdd(k)
	s.Reset([]int64{0}, logStart, 0)
	s.read(first...)
	wantAnswers(t, s.answers("a"), false)
}

func TestWinsOutlastARebuild(t *testing.T) {
	s := newScript(Config{})
	var log []record.Record
	store := func(records ...record.Record) {
		log = append(log, records...)
		s.read(records...)
	}
	told, sent := s.add("told")
	store(sent...)
	s.Leave(told)
	unreportedWins, sent := s.add("unreported", "retaken")
	store(sent...)
	s.GiveUpAdd(unreportedWins)
	cut, sent := s.add("read", "unread", "beaten", "unstored")
	store(sent[0])
	log = append(log, sent[1], rival(record.Add, "beaten"), sent[2], rival(record.Add, "unstored", "read"),
		rival(record.Remove, "retaken"), rival(record.Add, "retaken"))

	replay := func() {
		for range 2 { // a replay may start over
			s.Reset([]int64{0}, logStart, 0)
			s.read(log...)
		}
	}
	s.CarryWins()
	s.Interrupt(errRebuilt)
	s.GiveUpAdd(cut)
	replay()
	wantAnswers(t, s.answers("unreported", "read", "unread"), true, true, true)
	wantAnswers(t, s.answers("told", "retaken", "beaten", "unstored"), false, false, false, false)

	s.CarryWins()
	replay()
	wantAnswers(t, s.answers("unreported", "read", "unread"), false, false, false)
}
