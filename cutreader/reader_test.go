//go:build cgo

package cutreader_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/cutreader"
)

// script runs a scenario in virtual time, on a scripted topic of three partitions.
func script(t *testing.T, scenario func(*testing.T, *scripted, *cutreader.Reader), opts ...cutreader.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := newScripted(3)
		scenario(t, s, cutreader.New(s, opts...))
		if s.assigned != nil {
			t.Error("the consumer was left assigned")
		}
	})
}

func TestOnlyTheGroupsCompleteStandingCutsAreReturned(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 2, 5, 0, 9, 3)
		s.publish(t, 0, 4)
		s.withdraw(t, 2, 9)
		key, value := encode(t, group, 6, cutreader.Partial)
		s.write(1, key, value)
		key, value = encode(t, "other", 8, cutreader.Complete)
		s.write(1, key, value)
		s.write(1, nil, []byte("null key"))
		s.write(1, patched(t, vectorKey, 2, "0001"), []byte("injection start"))

		for bound, want := range map[int64][]int64{-1: {0, 3, 4, 5}, 0: {3, 4, 5}, 3: {4, 5}, 5: nil} {
			if cuts, err := r.CompleteCutsAfter(t.Context(), group, bound); err != nil || !slices.Equal(epochsOf(cuts), want) {
				t.Errorf("after %d: %v, %v, want %v", bound, epochsOf(cuts), err, want)
			}
		}
		if cut, ok, err := r.LatestCompleteCut(t.Context(), group); err != nil || !ok || cut.Epoch != 5 {
			t.Errorf("latest: %+v, %v, %v", cut, ok, err)
		}
		if cut, ok, err := r.LatestCompleteCut(t.Context(), "unknown"); err != nil || ok {
			t.Errorf("latest of an unknown group: %+v, %v, %v", cut, ok, err)
		}
	})
}

func TestLaterReadsCostOnlyWhatIsNew(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 1, 1, 2, 3)
		wantEpochs(t, r, 1, 2, 3)
		wantEpochs(t, r, 1, 2, 3)
		s.withdraw(t, 1, 1)
		s.logs = append(s.logs, &partitionLog{})
		s.publish(t, 3, 4)
		wantEpochs(t, r, 2, 3, 4)

		var starts [][]kafka.Offset
		for _, assignment := range s.assignments {
			var offsets []kafka.Offset
			for _, p := range assignment {
				offsets = append(offsets, p.Offset)
			}
			starts = append(starts, offsets)
		}
		if got, want := fmt.Sprint(starts), "[[0 0 0] [0 3 0 0]]"; got != want || s.delivered != 5 {
			t.Errorf("assigned %s and fetched %d records, want %s and 5", got, s.delivered, want)
		}
	})
}

func TestEveryWayALogCanEnd(t *testing.T) {
	tests := map[string]struct {
		noEOF bool
		then  func(*testing.T, *scripted)
		want  []int64
	}{
		"in a record":              {true, func(t *testing.T, s *scripted) { s.publish(t, 0, 3) }, []int64{1, 2, 3}},
		"emptied":                  {true, func(_ *testing.T, s *scripted) { s.deleteBelow(0, 2) }, nil},
		"half emptied":             {true, func(_ *testing.T, s *scripted) { s.deleteBelow(0, 1) }, []int64{2}},
		"in a marker":              {false, func(_ *testing.T, s *scripted) { s.commit(0) }, []int64{1, 2}},
		"in a marker, with no EOF": {true, func(_ *testing.T, s *scripted) { s.commit(0) }, []int64{1, 2}},
		"in a gap that hid a withdrawal": {false, func(t *testing.T, s *scripted) {
			s.withdraw(t, 0, 2)
			s.compact(0)
		}, []int64{1}},
		"after a gap that hid a withdrawal": {true, func(t *testing.T, s *scripted) {
			s.withdraw(t, 0, 1)
			s.publish(t, 0, 3)
			s.compact(0)
		}, []int64{2, 3}},
		"recreated shorter": {true, func(t *testing.T, s *scripted) {
			s.recreate(3)
			s.publish(t, 0, 7)
		}, []int64{7}},
		"recreated narrower": {true, func(t *testing.T, s *scripted) {
			s.recreate(1)
			s.publish(t, 0, 7, 8, 9)
		}, []int64{7, 8, 9}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
				s.noEOF = test.noEOF
				wantEpochs(t, r)
				s.publish(t, 0, 1, 2)
				wantEpochs(t, r, 1, 2)
				test.then(t, s)
				wantEpochs(t, r, test.want...)
				wantEpochs(t, cutreader.New(s), test.want...)
			})
		})
	}
}

func TestEmptyPollsAndPassingTroubleAreNotTheEnd(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 0, 1)
		s.events = []kafka.Event{
			nil, nil, kafka.NewError(kafka.ErrTransport, "", false), &kafka.Stats{}, nil,
			kafka.NewError(kafka.ErrGroupAuthorizationFailed, "", false),
			kafka.PartitionEOF{Topic: new(cutreader.Topic), Offset: 0},
			kafka.PartitionEOF{Topic: new("another"), Offset: 5},
		}
		wantEpochs(t, r, 1)
	})
}

func TestABusyTopicDoesNotProlongARead(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 0, 1, 2)
		s.onPoll = func() { s.publish(t, 0, 100+s.clock) }
		wantEpochs(t, r, 1, 2)
		s.onPoll = nil
		wantEpochs(t, r, 1, 2, 102, 103)
	})
}

// The scripted consumer jumps to the end when its offset is deleted, as the real one does by default.
func TestRecordsDeletedDuringAReadHideNoOthers(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 0, 1, 2, 3)
		s.onPoll = func() { s.deleteBelow(0, 1) }
		wantEpochs(t, r, 2, 3)
	})
}

func TestAKeyThatMovedToAnotherPartitionIsOrderedByTime(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.publish(t, 2, 1)
		s.withdraw(t, 0, 1)
		s.withdraw(t, 2, 2)
		s.publish(t, 0, 2)
		s.publish(t, 1, 3)
		s.clock--
		s.withdraw(t, 0, 3) // in the same millisecond
		s.publish(t, 1, 4)
		s.withdraw(t, 1, 4).Timestamp = time.UnixMilli(0) // within a partition, the offset decides
		wantEpochs(t, r, 2)
	})
}

func TestCallersGetTheirOwnCopies(t *testing.T) {
	script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
		s.write(0, unhex(t, vectorKey), unhex(t, vectorValue))
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				cut, _, err := r.LatestCompleteCut(t.Context(), "orders-cut")
				cuts, errAfter := r.CompleteCutsAfter(t.Context(), "orders-cut", 6)
				if want := vectorCut(); !reflect.DeepEqual(append(cuts, cut), []cutreader.Cut{want, want}) {
					t.Errorf("got %+v, %v and %+v, %v", cut, err, cuts, errAfter)
					return
				}
				cut.Topics[0].Partitions[0].Offset++
				cuts[0].Topics[0].Name = "changed"
			})
		}
		callers.Wait()
	})
}

func TestPollTimeout(t *testing.T) {
	for timeout, want := range map[time.Duration]int{0: 1000, -1: 1000, 1: 1, 250 * time.Millisecond: 250, time.Hour: 15000} {
		script(t, func(t *testing.T, s *scripted, r *cutreader.Reader) {
			s.publish(t, 0, 1)
			wantEpochs(t, r, 1)
			if s.pollTimeout != want {
				t.Errorf("%v: polled for %d ms, want %d", timeout, s.pollTimeout, want)
			}
		}, cutreader.WithPollTimeout(timeout))
	}
}

// Whatever happens to the topic between reads, a long-lived reader and a fresh one must both agree
// with a plain map.
func TestReaderAgreesWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newScripted(3)
		reader := cutreader.New(s)
		standing := map[int64]int64{} // epoch to the offset of its record
		anyEpoch, anyPartition := rapid.Int64Range(0, 8), rapid.Int32Range(0, 2)
		home := func(epoch int64) int32 { return int32(epoch % 3) }
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				epoch := anyEpoch.Draw(t, "epoch")
				standing[epoch] = s.logs[home(epoch)].end
				s.publish(t, home(epoch), epoch)
			},
			"publish partial": func(t *rapid.T) {
				epoch := anyEpoch.Draw(t, "epoch")
				key, value := encode(t, group, epoch, cutreader.Partial)
				s.write(home(epoch), key, value)
				delete(standing, epoch)
			},
			"withdraw": func(t *rapid.T) {
				epoch := anyEpoch.Draw(t, "epoch")
				s.withdraw(t, home(epoch), epoch)
				delete(standing, epoch)
			},
			"commit":  func(t *rapid.T) { s.commit(anyPartition.Draw(t, "partition")) },
			"compact": func(t *rapid.T) { s.compact(anyPartition.Draw(t, "partition")) },
			"delete records": func(t *rapid.T) {
				partition := anyPartition.Draw(t, "partition")
				start := rapid.Int64Range(s.logs[partition].start, s.logs[partition].end).Draw(t, "start")
				s.deleteBelow(partition, start)
				maps.DeleteFunc(standing, func(epoch, offset int64) bool { return home(epoch) == partition && offset < start })
			},
			"read": func(t *rapid.T) {
				want := slices.Sorted(maps.Keys(standing))
				wantEpochs(t, reader, want...)
				wantEpochs(t, cutreader.New(s), want...)
			},
		})
	})
}
