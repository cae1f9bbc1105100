package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/store"
)

const (
	// A judge writes a checkpoint after so many claims, or so long. A successor judges that much again.
	checkpointClaims   = 16 << 10
	checkpointInterval = 5 * time.Second
	// lastCheckpointTimeout bounds a stop.
	lastCheckpointTimeout = time.Second
)

// shard follows one partition of the claims topic. It has a client of its own, so a restore holds up no other.
type shard struct {
	relay  *Relay
	number int32
	judges latest[bool]
	stop   context.CancelFunc
	done   chan struct{}

	warm                atomic.Bool
	restored, toRestore atomic.Int64 // offsets
}

func (s *shard) run(ctx context.Context) (err error) {
	w, err := s.relay.windows.open(s.number)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, w.close()) }()
	return s.relay.persist(ctx, fmt.Sprintf("reading shard %d again from its last checkpoint", s.number), func() error {
		err := s.follow(ctx, w)
		if errors.Is(err, store.ErrDamaged) {
			s.warm.Store(false)
			s.relay.member.rebalance() // a standby takes over
			return cmp.Or(w.reset(), err)
		}
		return err
	})
}

// lacks returns the offsets that the window has yet to take.
func (s *shard) lacks(ctx context.Context, w *window) (kafka.Span, error) {
	r := s.relay
	spans, err := r.spans(ctx, r.cfg.Topic, []int32{s.number}, kafka.ReadUncommitted)
	if err != nil {
		return kafka.Span{}, err
	}
	holds := spans[s.number]
	if w.next() > holds.End {
		return holds, s.ahead(ctx, w, holds)
	}
	var floor int64
	isWhole := func(state *rules.Journal) bool {
		floor = state.Floors[s.number]
		// The record at the window's offset is at most the checkpoint that brought it there.
		return holds.Start <= floor || w.next() > 0 && holds.Start <= w.next()+1
	}
	var whole bool
	r.journal.view(func(state *rules.Journal) { whole = isWhole(state) })
	if !whole { // a floor is written before its records are deleted, so a journal that is read to its end has it
		if _, err := r.journal.append(ctx, r.client, record.Entry{}); err != nil {
			return holds, err
		}
		r.journal.view(func(state *rules.Journal) { whole = isWhole(state) })
	}
	if !whole {
		if !r.cfg.AllowRepeats {
			return holds, finalf("topic %q has lost IDs that have not expired: partition %d starts at offset %d, not %d, as after its retention ran out; "+
				"start a replica whose state directory has them, and keep that directory, or %s once to go on without them",
				r.cfg.Topic, s.number, holds.Start, max(floor, w.next()), allowRepeats)
		}
		if _, err := r.journal.append(ctx, r.client, record.Entry{Floors: map[int32]int64{s.number: holds.Start}}); err != nil {
			return holds, err
		}
	}
	holds.Start = min(max(holds.Start, w.next(), floor), holds.End)
	return holds, nil
}

// ahead deals with a window that is past the log's end. A leader that was deposed gives an old end, and takes no write.
func (s *shard) ahead(ctx context.Context, w *window, holds kafka.Span) error {
	ctx, cancel := context.WithTimeout(ctx, s.relay.cfg.Timeout)
	defer cancel()
	probe := ownRecord(s.relay.cfg.Topic, s.number, record.Expiry(0).Value())
	if err := produce(ctx, s.relay.client, probe); err != nil {
		return err
	}
	if probe.Offset >= w.next() {
		return errDeposedLeader
	}
	if err := w.reset(); err != nil {
		return err
	}
	return fmt.Errorf("the state directory was ahead of topic %q, which has lost records and ends at offset %d", s.relay.cfg.Topic, holds.End)
}

// following is the work on a shard from one reading of its window's offset to the first fault.
type following struct {
	*shard
	window *window
	core   *rules.Shard
	client *kgo.Client
	fail   context.CancelCauseFunc

	lacks    kafka.Span
	next     int64
	verdicts sync.WaitGroup // those that are not yet acknowledged
}

func (s *shard) follow(stop context.Context, w *window) error {
	lacks, err := s.lacks(stop, w)
	if err != nil {
		return err
	}
	f := &following{shard: s, window: w, core: rules.NewShard(s.number, w, w.next()), lacks: lacks, next: lacks.Start}
	ctx, fail := context.WithCancelCause(context.WithoutCancel(stop))
	defer fail(nil)
	f.fail = fail
	defer context.AfterFunc(stop, func() { time.AfterFunc(lastCheckpointTimeout, func() { fail(nil) }) })()
	// A verdict or a checkpoint may be written twice.
	if f.client, err = s.relay.newClient(ctx, consumeFrom(s.relay.cfg.Topic, s.number, lacks.Start), kgo.KeepControlRecords(), kgo.DisableIdempotentWrite()); err != nil {
		return err
	}
	defer f.client.Close()
	s.toRestore.Store(lacks.End - lacks.Start)

	fetched := make(chan kgo.Fetches)
	go pollInto(ctx, f.client, fetched, func() {})
	ticks := time.NewTicker(min(checkpointInterval, max(s.relay.ttl()/8, time.Second)))
	defer ticks.Stop()
	stopping := stop.Done()
	for due := false; ; {
		judges, roleChanged := s.judges.get()
		if err := f.work(ctx, judges, due || stopping == nil); err != nil {
			return err
		}
		// A judge that stops reads its last checkpoint back, so that its state directory has every ID.
		if stopping == nil && (!judges || !f.core.Ahead()) {
			return nil
		}
		due = false
		select {
		case <-stopping:
			stopping = nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-roleChanged:
		case <-ticks.C:
			due = true
			err = w.expire(f.core.Expiry(), s.relay.ttl())
		case fetches := <-fetched:
			err = f.read(fetches)
		}
		if err != nil {
			return err
		}
	}
}

func (f *following) read(fetches kgo.Fetches) error {
	if err := fetches.Err(); err != nil {
		return fmt.Errorf("read topic %q partition %d: %w", f.relay.cfg.Topic, f.number, err)
	}
	for r := range fetches.RecordsAll() {
		f.next = r.Offset + 1
		change, err := record.DecodeChange(messageOf(r))
		if isForeign(err) {
			continue
		}
		if err != nil {
			return unreadable(r, err)
		}
		if err := f.core.Read(r.Offset, r.Timestamp, change); err != nil {
			return err
		}
	}
	return nil
}

// work does what the records read so far call for.
func (f *following) work(ctx context.Context, judges, checkpointDue bool) error {
	f.restored.Store(min(f.next, f.lacks.End) - f.lacks.Start)
	if f.next < f.lacks.End {
		return nil
	}
	if !f.warm.Swap(true) && !f.relay.member.alone() {
		f.relay.member.rebalance()
	}
	if !judges {
		return nil
	}
	verdicts, err := f.core.Judge()
	if err != nil {
		return err
	}
	topic := f.relay.cfg.Topic
	for _, verdict := range verdicts {
		f.verdicts.Add(1)
		f.client.Produce(ctx, ownRecord(topic+record.VerdictsSuffix, record.VerdictPartition(verdict.Session, f.relay.settings.Shards), verdict.Value()),
			func(r *kgo.Record, err error) {
				f.written(r, err)
				f.verdicts.Done()
			})
	}
	if unsaid := f.core.Unsaid(); unsaid < checkpointClaims && (unsaid == 0 || !checkpointDue) {
		return nil
	}
	if !awaitWrites(ctx, &f.verdicts) || ctx.Err() != nil { // a write that fails ends ctx
		return context.Cause(ctx)
	}
	f.client.Produce(ctx, ownRecord(topic, f.number, f.core.Checkpoint().Value()), f.written)
	return nil
}

func (f *following) written(r *kgo.Record, err error) {
	if err != nil {
		f.fail(writeError(r, err))
	}
}
