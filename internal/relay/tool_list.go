package relay

import (
	"cmp"
	"context"
	"time"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/store"
)

// removalRound is how many IDs are forgotten at a time.
const removalRound = 64 << 10

// Held is an ID of the window.
type Held struct {
	ID    record.Fingerprint
	Added time.Time // when its first copy was read, or the time that it was imported with
	// Digest stands for its payload, where the key alone is the ID.
	Digest uint32
	// Uncommitted says that its first copy has won, but is not known to be in the target.
	Uncommitted bool
}

// scratch opens a state directory that is the tool's own.
func (t *Tool) scratch(dir string) (*windows, error) {
	ttl := ttlOf(t.relay.settings)
	opened, err := store.Open(store.Config{Dir: dir, TTL: ttl, Tag: "a tool's copy of " + t.relay.cfg.Topic, Logger: t.relay.cfg.Logger})
	return &windows{store: opened}, err
}

// listing is one walk through the window.
type listing struct {
	*Tool
	since time.Time
	// patience is how long to wait for the claims that are in flight. If it runs out, onStuck decides whether to go on.
	patience time.Duration
	onStuck  error
	visit    func(Held) error
	backlog  backlog // of the shards so far
}

// List visits each ID of the window once, a shard at a time and oldest first within it. It keeps one shard
// in dir, which must be empty, and waits a while for what the relay is about to commit.
func (t *Tool) List(ctx context.Context, dir string, visit func(Held) error) error {
	return (&listing{Tool: t, patience: t.relay.cfg.Timeout, visit: visit}).run(ctx, dir)
}

func (l *listing) run(ctx context.Context, dir string) (err error) {
	var starts map[int32]int64
	if !l.since.IsZero() {
		if starts, err = l.offsetsAt(ctx, l.since); err != nil {
			return err
		}
	}
	disk, err := l.scratch(dir)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, disk.close()) }()
	for shard := range l.relay.settings.Shards {
		w, err := disk.open(shard)
		if err != nil {
			return err
		}
		if err := cmp.Or(l.listShard(ctx, shard, w, starts[shard]), w.reset(), w.close()); err != nil {
			return err
		}
	}
	return nil
}

// listShard reads a shard once to learn which winners stand, and again to visit them in order.
func (l *listing) listShard(ctx context.Context, shard int32, w *window, start int64) error {
	claimed := rules.Reaches{}
	replay := rules.NewReplay(shard, w, claimed.Take)
	first := l.backlog.follow(shard, replay.Read)
	if err := l.read(ctx, map[int32]*cursor{shard: first}); err != nil {
		return err
	}
	if err := replay.Decide(); err != nil {
		return err
	}
	landed, err := l.awaitRuns(ctx, l.patience, func(runs rules.Runs) bool { return !runs.InFlight(claimed) })
	if err != nil {
		return err
	}
	if !landed {
		if l.onStuck != nil {
			return l.onStuck
		}
		l.patience = 0 // the other shards wait for the same replica
	}
	// The journal is now newer than the replay, and may have gone past a winner that was abandoned meanwhile.
	end := first.next
	first.take = l.backlog.counting(shard, replay.Foresee)
	if err := l.read(ctx, map[int32]*cursor{shard: first}); err != nil {
		return err
	}
	first.take = l.backlog.counting(shard, func(int64, time.Time, record.Change) error { return nil })
	second := &cursor{next: start, end: end, take: func(_ int64, at time.Time, change record.Change) error {
		return l.visitStanding(replay, w, at, change)
	}}
	return l.read(ctx, map[int32]*cursor{shard: second})
}

// visitStanding visits a record's winners that stand, and takes them out of the copy, since a position may have won twice.
func (l *listing) visitStanding(replay *rules.Replay, w *window, at time.Time, change record.Change) error {
	var ids []record.Fingerprint
	var candidates []record.Winner
	rules.EachCandidate(at, change, func(id *record.Fingerprint, candidate record.Winner) {
		ids, candidates = append(ids, *id), append(candidates, candidate)
	})
	winners := make([]record.Winner, len(ids))
	if err := w.Get(ids, winners); err != nil {
		return err
	}
	var visited []record.Fingerprint
	seeded := map[record.Fingerprint]bool{} // only seeds can name an ID twice with one winner
	for i, winner := range winners {
		held := Held{ID: ids[i], Added: at, Digest: winner.Digest, Uncommitted: l.runs.Uncommitted(winner.Run, winner.Offset)}
		if winner != candidates[i] || !replay.Holds(winner) || seeded[held.ID] {
			continue
		}
		if winner.Run == 0 {
			seeded[held.ID] = true
			if seen := time.Unix(int64(winner.Seen), 0); seen.Before(at) {
				held.Added = seen
			}
		}
		if held.Added.Before(l.since) {
			continue
		}
		if err := l.visit(held); err != nil {
			return err
		}
		visited = append(visited, held.ID)
	}
	return w.Put(visited, make([]record.Winner, len(visited)), at, w.next())
}

// Forget removes the IDs that were added since a time, or with dryRun only finds them. It tells visit of each, and
// returns how many are gone. An ID whose first copy is not committed stays, as that copy has yet to pass.
func (t *Tool) Forget(ctx context.Context, dir string, since time.Time, dryRun bool, visit func(Held) error) (forgotten int64, err error) {
	var round []record.Fingerprint
	l := &listing{Tool: t, since: since, patience: t.relay.cfg.Timeout, onStuck: ErrUncommitted}
	var unread int64 // removals that the backlog may not have counted
	flush := func() error {
		if !dryRun && len(round) > 0 {
			if l.backlog.size()+unread >= t.mostUnjudged {
				if err := t.catchUp(ctx, &l.backlog); err != nil {
					return err
				}
				unread = 0
			}
			unread += int64(len(round))
			if err := t.writeRemovals(ctx, round); err != nil {
				return err
			}
		}
		forgotten += int64(len(round))
		round = round[:0]
		return nil
	}
	l.visit = func(held Held) error {
		if held.Uncommitted {
			return nil
		}
		round = append(round, held.ID)
		if err := visit(held); err != nil || len(round) < removalRound {
			return err
		}
		return flush()
	}
	if err := l.run(ctx, dir); err != nil {
		return forgotten, err
	}
	err = flush()
	return forgotten, err
}

// Census describes a relay's window, and how far it has copied.
type Census struct {
	IDs    int64
	Oldest time.Time // zero if there is no ID
	// Lag counts the offsets of the sources that are not committed. It is nil if the sources cannot be asked.
	Lag *int64
}

// Count reads the whole window, with dir as in List.
func (t *Tool) Count(ctx context.Context, dir string) (census Census, err error) {
	l := &listing{Tool: t, visit: func(held Held) error {
		if census.IDs == 0 || held.Added.Before(census.Oldest) {
			census.Oldest = held.Added
		}
		census.IDs++
		return nil
	}}
	if err := l.run(ctx, dir); err != nil {
		return census, err
	}
	lag, err := t.lag(ctx)
	if err != nil {
		t.relay.cfg.Logger.Warn().Err(err).Msg("cannot tell the lag, which needs Describe on the sources")
		return census, nil
	}
	census.Lag = &lag
	return census, nil
}

func (t *Tool) lag(ctx context.Context) (lag int64, err error) {
	r := t.relay
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	sources, err := r.admin.ListTopics(ctx, r.settings.Sources...)
	if err = cmp.Or(err, sources.Error()); err != nil {
		return 0, err
	}
	var places []record.Place
	for name, source := range sources {
		for partition := range source.Partitions {
			places = append(places, record.Place{Topic: name, Partition: partition})
		}
	}
	spans, err := r.spansOf(ctx, places, kafka.ReadCommitted)
	r.journal.view(func(j *rules.Journal) { lag = lagBehind(j, spans) })
	return lag, err
}
