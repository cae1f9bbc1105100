package repository

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seenlog/seenlog/broadcast"
)

func TestGapFailsTheCallAndKeepsItsWin(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("a")
	s.read(rival(broadcast.Gap))
	if !errors.Is(k.err, errGap) {
		t.Fatalf("got %v, want the gap", k.err)
	}
	s.giveUpAdd(k)
	s.read(sent...)
	wantAnswers(t, s.answers("a"), true)
	wantAnswers(t, s.answers("a"), false)
}

func TestRetryTakesTheWinOfTheTryThatItOvertakes(t *testing.T) {
	s := newScript(Config{})
	first, sentFirst := s.add("a")
	s.giveUpAdd(first)
	retry, sentRetry := s.add("a")
	s.read(sentFirst[0], sentRetry[0])
	wantAnswers(t, results(retry), true)
	wantAnswers(t, s.answers("a"), false)
}

func TestFailedBatchKeepsOnlyWinsThatStillStand(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("kept", "retaken", "refused")
	s.read(sent[0], sent[1], rival(broadcast.Remove, "retaken"), rival(broadcast.Add, "retaken"))
	s.writeFailed(0, sent[2].Token.Seq, errors.New("refused"))
	s.giveUpAdd(k)

	// A second failure must hand the win on again.
	k, sent = s.add("kept", "other")
	s.writeFailed(0, sent[0].Token.Seq, errors.New("refused"))
	s.giveUpAdd(k)

	wantAnswers(t, s.answers("kept", "kept", "retaken", "refused"), true, false, false, true)
	if s.watches.len != 0 || s.strays != 0 {
		t.Errorf("%d watches and %d strays outlive a later record", s.watches.len, s.strays)
	}
}

func TestRetryTakesWinsThatTheCacheCannotHold(t *testing.T) {
	s := newScript(Config{Capacity: 1})
	first, sentFirst := s.add("a", "b", "c")
	s.giveUpAdd(first)
	retry, sentRetry := s.add("a", "b", "c")
	s.read(append(sentFirst, sentRetry...)...)
	wantAnswers(t, results(retry), true, true, true)
}

func TestWinThatNothingHoldsIsDropped(t *testing.T) {
	s := newScript(Config{Capacity: 1})
	k, sent := s.add("a", "b", "c")
	s.read(sent[:2]...)
	s.giveUpAdd(k)
	s.read(sent[2], rival(broadcast.Add, "d"))
	if len(s.untold) != 0 {
		t.Errorf("%d wins outlive their IDs", len(s.untold))
	}
}

func TestAddThatAGapSwallowedKeepsItsWin(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("swallowed", "lost before", "removed", "lost after")
	s.read(rival(broadcast.Add, "lost before"), rival(broadcast.Gap))
	s.giveUpAdd(k)
	s.read(rival(broadcast.Remove, "removed"), rival(broadcast.Add, "swallowed", "lost before", "removed", "lost after"), sent[3])
	wantAnswers(t, s.answers("swallowed", "lost before", "removed", "lost after"), true, false, false, false)
	wantAnswers(t, s.answers("swallowed"), false)
}

func TestUnreadAddThatWinsAfterARivalsRemoveOutlastsARebuild(t *testing.T) {
	s := newScript(Config{})
	k, sent := s.add("a")
	s.read(rival(broadcast.Add, "a"))
	s.carryUntold()
	s.interrupt(errRebuilt)
	s.giveUpAdd(k)
	s.reset(1)
	s.read(rival(broadcast.Add, "a"), rival(broadcast.Remove, "a"), sent[0])
	wantAnswers(t, s.answers("a"), true)
}

func TestWinThatWasToldIsNotRevivedByAnUnreadAdd(t *testing.T) {
	s := newScript(Config{Capacity: 1})
	told, first := s.add("a")
	s.read(first...)
	s.leave(told)
	s.read(rival(broadcast.Add, "evicts a"))
	k, _ := s.add("a")
	s.carryUntold()
	s.interrupt(errRebuilt)
	s.giveUpAdd(k)
	s.reset(1)
	s.read(first...)
	wantAnswers(t, s.answers("a"), false)
}

// stalling holds up the caller that goes to sleep on it, as a busy scheduler might.
type stalling struct {
	context.Context
	resume chan struct{}
}

func (s stalling) Done() <-chan struct{} {
	<-s.resume
	return nil
}

func TestReplayWaitsForACallerThatWakesLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log := openUnreliable(t, Config{}, 0)
		opened := *log.asked
		replayedWithinAnHour := func() bool {
			time.Sleep(time.Hour)
			synctest.Wait()
			return !log.asked.Equal(opened)
		}
		log.cutOff.Store(true)
		ctx := stalling{t.Context(), make(chan struct{})}
		go func() { _, _ = r.Add(ctx, "a") }()
		if replayedWithinAnHour() {
			t.Error("the replay began before the caller had given up its wins")
		}
		close(ctx.resume)
		if !replayedWithinAnHour() {
			t.Error("the replay never began")
		}
	})
}

func TestWinsOutlastARebuild(t *testing.T) {
	s := newScript(Config{})
	var log []broadcast.Record
	store := func(records ...broadcast.Record) {
		log = append(log, records...)
		s.read(records...)
	}
	told, sent := s.add("told")
	store(sent...)
	s.leave(told)
	untold, sent := s.add("untold", "retaken")
	store(sent...)
	s.giveUpAdd(untold)
	cut, sent := s.add("read", "unread", "beaten", "unstored")
	store(sent[0])
	log = append(log, sent[1], rival(broadcast.Add, "beaten"), sent[2], rival(broadcast.Add, "unstored", "read"),
		rival(broadcast.Remove, "retaken"), rival(broadcast.Add, "retaken"))

	replay := func() {
		for range 2 { // a replay may start over
			s.reset(1)
			s.read(log...)
		}
	}
	s.carryUntold()
	s.interrupt(errRebuilt)
	s.giveUpAdd(cut)
	replay()
	wantAnswers(t, s.answers("untold", "read", "unread"), true, true, true)
	wantAnswers(t, s.answers("told", "retaken", "beaten", "unstored"), false, false, false, false)

	s.carryUntold()
	replay()
	wantAnswers(t, s.answers("untold", "read", "unread"), false, false, false)
}
