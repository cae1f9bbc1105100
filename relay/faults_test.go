package relay_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/store/vfs"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/internal/testing/memfs"
	"github.com/seenlog/seenlog/internal/testing/relaytest"
	"github.com/seenlog/seenlog/relay"
)

// These tests place faults exactly, on the embedded broker. The integration tests and the fault run meet the same kinds on Kafka.

func newJob(t *testing.T, partitions int32, options ...kfake.Opt) (*relaytest.Job, *kfake.Cluster) {
	t.Helper()
	t.Parallel()
	cluster := faketest.New(t, options...)
	return relaytest.New(t, cluster.ListenAddrs(), partitions), cluster
}

func on(key kmsg.Key, topic string, err *kerr.Error) kfake.Fault {
	return kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: err}
}

func always(fault kfake.Fault) kfake.Fault {
	fault.Count = -1
	return fault
}

func faulted(s relay.Stats) bool { return s.Faults > 0 }

// The record without an ID shows a repeat that the window would hide.
func TestAFaultInACommitLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	type job = *relaytest.Job
	for protocol, versions := range map[string]*kversion.Versions{"Kafka 3": kversion.V3_7_0(), "Kafka 4": kversion.Stable()} {
		for name, faults := range map[string]func(job) []kfake.Fault{
			"a copy is refused":  func(j job) []kfake.Fault { return []kfake.Fault{on(kmsg.Produce, j.To, kerr.UnknownServerError)} },
			"a claim is refused": func(j job) []kfake.Fault { return []kfake.Fault{on(kmsg.Produce, j.Topic, kerr.UnknownServerError)} },
			"a verdict is refused": func(j job) []kfake.Fault {
				return []kfake.Fault{on(kmsg.Produce, j.Topic+record.VerdictsSuffix, kerr.UnknownServerError)}
			},
			"the producer is forgotten": func(j job) []kfake.Fault { return []kfake.Fault{on(kmsg.Produce, j.To, kerr.UnknownProducerID)} },
			"the note is stored unknown": func(j job) []kfake.Fault {
				journal := j.Topic + record.JournalSuffix
				return []kfake.Fault{on(kmsg.Produce, journal, kerr.RequestTimedOut), on(kmsg.Produce, journal, kerr.UnknownServerError)}
			},
			"the commit is refused": func(job) []kfake.Fault { return []kfake.Fault{on(kmsg.EndTxn, "", kerr.InvalidTxnState)} },
			"the commit is done unknown": func(job) []kfake.Fault {
				return []kfake.Fault{on(kmsg.EndTxn, "", kerr.RequestTimedOut), on(kmsg.EndTxn, "", kerr.InvalidTxnState)}
			},
		} {
			t.Run(protocol+"/"+name, func(t *testing.T) {
				j, cluster := newJob(t, 1, kfake.MaxVersions(versions))
				j.Write(0, "a b a")
				replica := j.Start(j.Config())
				j.Expect("a b")

				cluster.Fault(faults(j)...)
				j.Write(0, "c a ?x c")
				replica.AwaitStats("the fault", faulted)
				j.Write(0, "c d")
				j.Expect("a b c ?x d")
				replica.Stop()
			})
		}
	}
}

func TestACommitWithoutAnAnswerEndsTheEpochBeforeKafka4(t *testing.T) {
	j, cluster := newJob(t, 1, kfake.MaxVersions(kversion.V3_7_0()))
	j.Start(j.Config())
	cluster.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("cut"), true })
	j.Write(0, "a")
	j.Expect("a")
	j.Write(0, "a b")
	j.Expect("a b")
	if copies := j.Read(j.To)[0]; copies[0].ProducerEpoch == copies[1].ProducerEpoch {
		t.Error("the first request could still have committed a part of the second transaction")
	}
}

func TestARecordThatTheClientRefusesOutrightIsNotPassedOver(t *testing.T) {
	j, _ := newJob(t, 1)
	huge := &kgo.Record{Topic: j.From, Value: make([]byte, 17<<20)}
	j.Must(j.Connect(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(20<<20)).ProduceSync(t.Context(), huge).FirstErr())
	j.Start(j.Config())
	j.AwaitCommits()
	if copies := j.Read(j.To)[0]; len(copies) != 1 || len(copies[0].Value) != len(huge.Value) {
		t.Errorf("the target has %d records", len(copies))
	}
}

func TestAReplicaThatLostItsPartitionCommitsNothing(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	cfg.InstanceID, cfg.SessionTimeout = "zombie", time.Second

	// It freezes within a transaction.
	frozen, thawed := make(chan struct{}), make(chan struct{})
	freeze, thaw := sync.OnceFunc(func() { close(frozen) }), sync.OnceFunc(func() { close(thawed) })
	defer thaw()
	cfg.Transform = func(_ context.Context, r *relay.Record) (bool, error) {
		if string(r.Value) == "b" {
			freeze()
			<-thawed
		}
		return true, nil
	}
	j.Write(0, "a ?x b")
	zombie := j.Start(cfg)
	<-frozen
	for _, key := range []kmsg.Key{kmsg.Heartbeat, kmsg.JoinGroup} {
		cluster.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			heartbeat, _ := request.(*kmsg.HeartbeatRequest)
			join, _ := request.(*kmsg.JoinGroupRequest)
			if heartbeat != nil && *heartbeat.InstanceID == "zombie" || join != nil && *join.InstanceID == "zombie" {
				cluster.SleepControl(func() { <-thawed })
			}
			return nil, nil, false
		})
	}

	j.Start(j.Config())
	j.Expect("a ?x b")
	thaw()
	zombie.AwaitStats("the zombie's refusal", func(s relay.Stats) bool { return s.Faults > 0 || s.Partitions == 0 })
	j.Write(0, "a c")
	j.Expect("a ?x b c")
}

func TestARecordWithoutAnIDStopsTheRelayOrIsSetAside(t *testing.T) {
	j, _ := newJob(t, 1)
	cfg := j.Config()
	cfg.RequireID = true
	j.Write(0, "a ?x b")
	if err := j.Start(cfg).ExpectFailure("partition 0 offset 1"); !errors.Is(err, relay.ErrNoID) || j.Values(j.To)[0] != "a" {
		t.Fatalf("it stopped with %v, and copied %q", err, j.Values(j.To))
	}

	cfg.DeadLetter = "parked"
	replica := j.Start(cfg)
	j.Expect("a b")
	if s := replica.Stats(); j.Values("parked")[0] != "?x" || s.DeadLettered != 1 || s.WithoutID != 1 || s.Copied != 1 {
		t.Errorf("it set aside %q, and counts %+v", j.Values("parked"), s)
	}
}

var misspelt = eventid.Rule{Parts: []eventid.Part{eventid.FromHeader("evnt_id")}}

func TestAMisspeltIDCanBeCorrectedUntilSomethingIsCopied(t *testing.T) {
	j, _ := newJob(t, 2)
	wrong := j.Config()
	wrong.ID = misspelt
	j.Write(0, strings.Repeat("a b ", 60))
	if err := j.Start(wrong).ExpectFailure("evnt_id"); !errors.Is(err, relay.ErrNoID) {
		t.Fatalf("it stopped with %v", err)
	}
	replica := j.Start(j.Config())
	j.Expect("a b", "")
	replica.Stop()
	j.Refuse(wrong, "--allow-repeats")
}

// Records that were copied without an ID leave no claim, and their copies would pass.
func TestAMisspeltIDNeedsConsentWhileItRunsOrOnceItHasCopied(t *testing.T) {
	j, _ := newJob(t, 1)
	wrong := j.Config()
	wrong.ID = misspelt
	replica := j.Start(wrong)
	replica.Await(relay.StateRunning)
	j.Refuse(j.Config(), "stop all")
	j.Write(0, "a")
	j.Expect("a")
	replica.Stop()
	j.Refuse(j.Config(), "--allow-repeats")
}

// The update comes in another partition, where no earlier record gives it away.
func TestWithTheKeyAloneAsTheIDAnUpdateIsNotDropped(t *testing.T) {
	j, _ := newJob(t, 2)
	cfg := j.Config()
	cfg.ID = eventid.Rule{Parts: []eventid.Part{eventid.FromKey()}}
	row := func(partition int32, key, value string) *kgo.Record {
		return &kgo.Record{Topic: j.From, Partition: partition, Key: []byte(key), Value: []byte(value)}
	}
	j.Produce(row(0, "a", "first"), row(0, "b", "same"))
	replica := j.Start(cfg)
	j.Expect("first same", "")
	replica.Stop()
	j.Produce(row(1, "b", "same"), row(1, "a", "update"))
	if err := j.Start(cfg).ExpectFailure("partition 1 offset 1"); !errors.Is(err, relay.ErrKeyReused) {
		t.Fatalf("it stopped with %v", err)
	}
	cfg.RequireID, cfg.DeadLetter = true, "parked"
	j.Start(cfg)
	j.Expect("first same", "")
	if parked := strings.Join(j.Values("parked"), ""); parked != "update" {
		t.Errorf("it set aside %q", parked)
	}
}

func TestObservingWithTheKeyAloneCopiesUpdatesAndTombstones(t *testing.T) {
	j, _ := newJob(t, 1)
	cfg := j.Config()
	cfg.ID, cfg.Observe = eventid.Rule{Parts: []eventid.Part{eventid.FromKey()}}, true
	for _, value := range [][]byte{[]byte("first"), []byte("first"), []byte("update"), nil} {
		j.Produce(&kgo.Record{Topic: j.From, Key: []byte("a"), Value: value})
	}
	j.Start(cfg).AwaitStats("four copies, of which one is a duplicate", func(s relay.Stats) bool { return s.Copied == 4 && s.Duplicates == 1 })
}

func TestNothingIsCommittedPastADeadLetterThatIsNotStored(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	cfg.RequireID, cfg.DeadLetter = true, "parked"
	j.Write(0, "a ?x b")
	cluster.Fault(on(kmsg.Produce, "parked", kerr.UnknownServerError))
	j.Start(cfg).AwaitStats("the fault", faulted)
	j.Expect("a b")
	if parked := j.Values("parked")[0]; parked != "?x" {
		t.Errorf("it set aside %q", parked)
	}
}

func TestNothingOvertakesARecordThatIsRefusedForGood(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	replica := j.Start(cfg)
	refusals := cluster.Fault(always(on(kmsg.Produce, j.To, kerr.InvalidRecord)))
	j.Write(0, "a b")
	_ = replica.ExpectFailure("nothing was skipped")
	refusals.Remove()
	if refusals.Hits() < 2 {
		t.Error("it did not look at the topics and try again")
	}
	j.Write(0, "c")
	j.Start(cfg)
	j.Expect("a b c")
}

func TestAPanicInTheTransformStopsBeforeItsRecord(t *testing.T) {
	j, _ := newJob(t, 1)
	cfg := j.Config()
	cfg.Transform = func(context.Context, *relay.Record) (bool, error) { panic("oops") }
	j.Write(0, "a")
	_ = j.Start(cfg).ExpectFailure("offset 0: panic: oops")
	j.Start(j.Config())
	j.Expect("a")
}

func TestABacklogTooLargeForOneTransactionIsCopiedInParts(t *testing.T) {
	j, _ := newJob(t, 1)
	backlog := strings.TrimSpace(strings.Repeat("?x ", 2000))
	j.Write(0, backlog)
	cfg := j.Config()
	cfg.TransactionTimeout, cfg.ID.Optional = 4*time.Second, true
	var replica atomic.Pointer[relaytest.Replica]
	cfg.Transform = func(ctx context.Context, r *relay.Record) (bool, error) {
		const mostInTime = 1500
		if r.Offset == mostInTime && (replica.Load() == nil || replica.Load().Stats().Copied == 0) {
			<-ctx.Done()
		}
		return true, ctx.Err()
	}
	replica.Store(j.Start(cfg))
	j.Expect(backlog)
	if !faulted(replica.Load().Stats()) {
		t.Error("no transaction timed out")
	}
}

func TestARelayWithoutVerdictsSaysSoAndTriesAgain(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	cfg.SessionTimeout = time.Second
	replica := j.Start(cfg)
	replica.Await(relay.StateRunning)
	stall := cluster.Fault(always(on(kmsg.Produce, j.Topic+record.VerdictsSuffix, kerr.NotEnoughReplicas)))
	j.Write(0, "a a")
	replica.Await(relay.StateWaiting)
	stall.Remove()
	j.Expect("a")
	replica.Await(relay.StateRunning)
}

func TestWhatWasReadBeforeAFaultOfTheSourceIsCopied(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	cfg.CommitInterval = 10 * time.Second // so b still waits for its round when the fault comes
	replica := j.Start(cfg)
	j.Write(0, "a")
	j.Expect("a")
	afterB := always(on(kmsg.Fetch, j.From, kerr.TopicAuthorizationFailed))
	afterB.When = func(request kmsg.Request) bool {
		topics := request.(*kmsg.FetchRequest).Topics
		return len(topics) > 0 && topics[0].Partitions[0].FetchOffset == 2
	}
	cluster.Fault(afterB)
	j.Write(0, "b")
	_ = replica.ExpectFailure(j.From)
	j.Expect("a b")
}

func TestOneOldEndOffsetIsNotTakenForALostLog(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	j.Write(0, "a ?x")
	replica := j.Start(cfg)
	j.Expect("a ?x")
	replica.Stop()

	const latest = -1
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked := request.(*kmsg.ListOffsetsRequest)
		if asked.Topics[0].Topic != j.From || asked.Topics[0].Partitions[0].Timestamp != latest {
			return nil, nil, false
		}
		response := asked.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: j.From, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 1}}}}
		return response, nil, true
	})
	j.Write(0, "b")
	j.Start(cfg)
	j.Expect("a ?x b")
}

func TestASmallerTargetKeepsItsPartitionsWhenItGrows(t *testing.T) {
	j, _ := newJob(t, 3)
	j.Create(j.To, 2)
	j.Write(2, "a")
	replica := j.Start(j.Config())
	j.Expect("a", "")
	replica.Stop()
	_, err := j.Admin.UpdatePartitions(t.Context(), 3, j.To)
	j.Must(err)
	j.Write(2, "b")
	j.Start(j.Config())
	j.Expect("a b", "", "")
}

func TestSinceSkipsNothingInAPartitionThatIsAddedLater(t *testing.T) {
	j, _ := newJob(t, 1)
	cfg := j.Config()
	j.Write(0, "before")
	cfg.Since = time.Now().Add(time.Hour)
	replica := j.Start(cfg)
	j.Expect("")
	replica.Stop()
	_, err := j.Admin.UpdatePartitions(t.Context(), 2, j.From)
	j.Must(err)
	j.Must(j.Connect().ProduceSync(t.Context(), relaytest.Records(j.From, 1, "added")...).FirstErr())
	j.Write(0, "after")
	j.Start(cfg)
	j.Expect("after", "added")
}

// withDeadLeader returns the config of a replica to which the journal's leader refuses so many connections.
func withDeadLeader(t *testing.T, refusals int64) (*relaytest.Job, relay.Config, *atomic.Int64) {
	j, cluster := newJob(t, 1, kfake.NumBrokers(2))
	j.Start(j.Config()).Stop()
	j.Must(cluster.MoveTopicPartition(j.Topic+record.JournalSuffix, 0, 1))
	cfg, left := j.Config(), new(atomic.Int64)
	left.Store(refusals)
	cfg.Brokers, cfg.Options = j.Brokers[:1], []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == j.Brokers[1] && left.Add(-1) >= 0 {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})}
	return j, cfg, left
}

func TestAStartWaitsForABrokerThatIsDown(t *testing.T) {
	j, cfg, left := withDeadLeader(t, 8)
	j.Write(0, "a b a")
	j.Start(cfg)
	if left.Load() > 0 {
		t.Fatal("the start did not meet the outage")
	}
	j.Expect("a b")
}

func TestAStartNamesTheBrokerThatStaysDown(t *testing.T) {
	j, cfg, _ := withDeadLeader(t, 1<<40)
	cfg.Timeout = 2 * time.Second
	j.Refuse(cfg, "connection refused")
}

func TestAReplicaThatIsFencedOnceJoinsAnew(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.SyncGroup, kmsg.Heartbeat, kmsg.OffsetCommit} {
		t.Run(key.Name(), func(t *testing.T) {
			j, cluster := newJob(t, 1)
			j.Write(0, "a ?x a")
			fault := cluster.Fault(on(key, "", kerr.FencedInstanceID))
			j.Start(j.Config())
			j.Eventually("the fault", func() bool { return fault.Hits() > 0 })
			j.Write(0, "b a")
			j.Expect("a ?x b")
		})
	}
}

func TestOfTwoReplicasWithOneInstanceIDOneStops(t *testing.T) {
	j, _ := newJob(t, 1)
	start := func() *relaytest.Replica {
		cfg := j.Config()
		cfg.InstanceID = "twin"
		return j.Start(cfg)
	}
	stopped := start()
	j.Write(0, "a ?x")
	j.Expect("a ?x")
	survivor := start()
	j.Write(0, "b a ?y")
	j.Eventually("one to stop", func() bool { return stopped.Ended() || survivor.Ended() })
	if survivor.Ended() {
		stopped, survivor = survivor, stopped
	}
	_ = stopped.ExpectFailure("give each its own")
	j.Write(0, "b c")
	j.Expect("a ?x b ?y c")
	survivor.Stop()
}

func TestADamagedStateDirectoryIsRestored(t *testing.T) {
	j, _ := newJob(t, 1)
	cfg, damaged := j.Config(), 0
	j.Write(0, "a b")
	replica := j.Start(cfg)
	j.Expect("a b")
	replica.AwaitStats("a checkpoint", func(s relay.Stats) bool { return s.IDs == 2 })
	replica.Stop()
	j.Must(filepath.WalkDir(cfg.StateDir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Dir(name) == cfg.StateDir {
			return err
		}
		damaged++
		return os.Truncate(name, 10)
	}))
	if damaged == 0 {
		t.Fatal("the directory has no shard")
	}
	j.Start(cfg)
	j.Write(0, "a c")
	j.Expect("a b c")
}

func TestAFullDiskStopsTheRelayAndLosesNothing(t *testing.T) {
	j, _ := newJob(t, 1)
	var full atomic.Bool
	cfg := relay.OnDisk(j.Config(), vfs.Intercept(memfs.New(), func(op vfs.Op, path string) error {
		if op == vfs.Write && full.Load() {
			return &fs.PathError{Op: "write", Path: path, Err: syscall.ENOSPC}
		}
		return nil
	}))
	replica := j.Start(cfg)
	replica.Await(relay.StateRunning)
	full.Store(true)
	j.Write(0, "a b")
	j.Expect("a b")
	_ = replica.ExpectFailure("the disk is full", "nothing is lost")

	full.Store(false)
	j.Write(0, "a c b")
	j.Start(cfg)
	j.Expect("a b c")
}

func TestTheJournalIsTrimmedAndAReplicaStartsFromItsSnapshot(t *testing.T) {
	j, cluster := newJob(t, 1)
	j.Write(0, "a ?x")
	replica := j.Start(j.Config())
	j.Expect("a ?x")
	journal := j.Topic + record.JournalSuffix
	j.Eventually("a trimmed journal", func() bool {
		var filler []*kgo.Record
		for range 100 {
			header := kgo.RecordHeader{Key: record.HeaderName, Value: record.RelayHeader()}
			filler = append(filler, &kgo.Record{Topic: journal, Value: record.Entry{}.Value(), Headers: []kgo.RecordHeader{header}})
		}
		j.Produce(filler...)
		return cluster.PartitionInfo(journal, 0).LogStartOffset > 0
	})
	replica.Stop()
	j.Write(0, "a b")
	replica = j.Start(j.Config())
	j.Expect("a ?x b")
	replica.Stop()

	j.DeleteBefore(journal, 0, j.Ends(journal)[0]-1)
	j.Refuse(j.Config(), "has lost its first records")
}

func TestExpiredClaimsAreTrimmed(t *testing.T) {
	j, cluster := newJob(t, 1)
	cfg := j.Config()
	cfg.TTL, cfg.Shards, cfg.TopicConfig = time.Second, 1, map[string]string{"message.timestamp.type": "CreateTime"}
	opened, err := relay.Open(t.Context(), cfg)
	j.Must(errors.Join(err, opened.Close()))
	headers := []kgo.RecordHeader{{Key: record.HeaderName, Value: record.RelayHeader()}}
	// The shard's first record is from just now, and would hold up the trimming of an older one behind it.
	j.Produce(&kgo.Record{Topic: j.Topic + record.JournalSuffix, Value: record.Entry{Floors: map[int32]int64{0: 1}}.Value(), Headers: headers})
	j.DeleteBefore(j.Topic, 0, 1)
	seeds := record.Seeds{Seen: 1, IDs: []record.Fingerprint{record.FingerprintOf("a")}}
	j.Produce(&kgo.Record{Topic: j.Topic, Timestamp: time.Now().Add(-time.Hour), Value: seeds.Value(), Headers: headers})
	replica := j.Start(cfg)
	j.Eventually("the trimming", func() bool { return cluster.PartitionInfo(j.Topic, 0).LogStartOffset == 2 })
	replica.Stop()

	// A replica without the directory does not take that for a loss.
	cfg.StateDir = t.TempDir()
	j.Write(0, "a")
	j.Start(cfg)
	j.Expect("a")
}

func TestReplicasOnOneMachineGetDefaultDirectoriesOfTheirOwn(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("HOME", cache)
	j := relaytest.New(t, faketest.New(t).ListenAddrs(), 2)
	cfg := relay.Config{Brokers: j.Brokers, From: []string{j.From}, To: j.To, Group: j.Group, Topic: j.Topic}
	for _, replica := range []*relaytest.Replica{j.Start(cfg), j.Start(cfg)} {
		replica.AwaitStats("an even share", func(s relay.Stats) bool { return s.Partitions == 1 && s.Shards == 4 && s.Standbys == 4 })
	}
	j.Write(0, "a")
	j.Expect("a", "")
	base, err := os.UserCacheDir()
	j.Must(err)
	if dirs, _ := filepath.Glob(filepath.Join(base, "seenlog", j.Topic+"-*", "*")); len(dirs) != 2 {
		t.Errorf("the directories are %q", dirs)
	}
}

func TestAJudgeStopsWhileItsVerdictsCannotBeWritten(t *testing.T) {
	j, cluster := newJob(t, 1)
	replica := j.Start(j.Config())
	j.Write(0, "a")
	j.Expect("a")
	outage := cluster.Fault(always(on(kmsg.Produce, j.Topic+"-verdicts", kerr.NotLeaderForPartition)))
	j.Write(0, "b c d e")
	j.Must(outage.Wait(t.Context(), 1))
	go replica.Close()
	expect.Eventually(t, "the stop", replica.Ended)

	outage.Remove()
	j.Start(j.Config())
	j.Expect("a b c d e")
}

func TestAStopDoesNotWaitForAJoinThatGetsNoAnswer(t *testing.T) {
	j, cluster := newJob(t, 1)
	var joining atomic.Bool
	cluster.ControlKey(int16(kmsg.JoinGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
		joining.Store(true)
		cluster.SleepControl(func() { <-t.Context().Done() })
		return nil, nil, false
	})
	replica := j.Start(j.Config())
	expect.Eventually(t, "the join", joining.Load)
	began := time.Now()
	j.Must(replica.Close())
	if took := time.Since(began); took > 20*time.Second {
		t.Errorf("the stop took %v", took)
	}
}
