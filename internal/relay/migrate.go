package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/topicsync"
)

// A changelog of version 1 becomes the claims topic in place. The journal's first floors lie after its old
// records, whose IDs are written anew, as seeds, to their shards. Routed records that were not passed on move
// to a topic that has the source's partitions, and that is copied as one more source. The group's offsets stay.
//
// Both steps may be repeated, since a second seed changes nothing and a routed record has an ID. So a migration
// that is cut short just starts again, and nothing is copied before the settings say that it is whole.

const (
	// routeSuffix, after the changelog's name and the group's, names the topic that version 1
	// routed records through, and the group that read it.
	routeSuffix = "-by-id"
	// LeftoversSuffix names the topic of the routed records that a migration found.
	LeftoversSuffix = "-leftovers"
	// migrationBytes are written at a time.
	migrationBytes = 4 << 20
)

var errMigrated = errors.New("another replica has finished the migration")

// checkMigration takes the first record of a changelog.
func (r *Relay) checkMigration(ctx context.Context, first *kgo.Record) error {
	label, _, err := record.DecodeChangelog(messageOf(first))
	if err != nil {
		return err
	}
	if (label.Group != r.cfg.Group || !slices.Contains(r.cfg.From, label.Source)) && !r.cfg.TakeOver {
		return fmt.Errorf("it belongs to the group %q, which copies %q; name a topic of this relay's own, "+
			"or give --shared-state (TakeOver) if that group has stopped for good and this one takes over its IDs", label.Group, label.Source)
	}
	if label.Group != r.cfg.Group && label.IDShards > 0 {
		routed, err := r.groupOffsets(ctx, r.cfg.Group+routeSuffix)
		if err != nil {
			return err
		}
		if len(routed) == 0 {
			return fmt.Errorf("the group %q may have left routed records; start once with that group, and rename it afterwards", label.Group)
		}
	}
	return r.checkOldRelayStopped(ctx, label.Group)
}

// checkOldRelayStopped refuses a group that has members. The caller waits a while, since they may be dead.
func (r *Relay) checkOldRelayStopped(ctx context.Context, group string) error {
	for _, group := range slices.Compact([]string{group, r.cfg.Group}) {
		members, err := r.countMembers(ctx, group)
		if err != nil {
			return err
		}
		if members > 0 {
			if r.journalHasSettings(ctx) {
				return errRaced
			}
			return fmt.Errorf("%w, as the group %q has members; stop them all, and then start this release", errOldMembers, group)
		}
	}
	return nil
}

// oldSession outlasts the default session timeout of version 1.
const oldSession = 50 * time.Second

var errOldMembers = errors.New("replicas of an earlier release may still use it")

// wasEmptied reports whether the claims topic has held records, all of which are gone.
func (r *Relay) wasEmptied(ctx context.Context) bool {
	if r.topics.claims.Partitions == 0 {
		return false
	}
	spans, _ := r.spans(ctx, r.cfg.Topic, kafka.Partitions(r.topics.claims.Partitions), kafka.ReadUncommitted)
	return slices.ContainsFunc(slices.Collect(maps.Values(spans)), func(s kafka.Span) bool { return s.End > 0 })
}

// checkNoneLeft refuses to leave behind the routed records of a relay that had another changelog.
func (r *Relay) checkNoneLeft(ctx context.Context, routes string, passed kadm.OffsetResponses) error {
	left, err := r.routedLeft(ctx, routes, passed)
	if err != nil {
		return err
	}
	var found bool
	err = r.scan(ctx, routes, left, func(*kgo.Record) error {
		found = true
		return errEnough
	})
	if err == nil && found && routes != r.cfg.Topic+routeSuffix {
		err = fmt.Errorf("the group %q has routed records in %q that were not yet copied, and would be lost; "+
			"name the --topic that it had, which is migrated", r.cfg.Group, routes)
	}
	return err
}

// routedLeft returns the offsets of a routed topic that its group has not passed. A missing topic has none.
func (r *Relay) routedLeft(ctx context.Context, routes string, passed kadm.OffsetResponses) (map[int32]kafka.Span, error) {
	topic, err := r.topics.admin.Describe(ctx, routes)
	if err != nil || topic.Partitions == 0 {
		return nil, err
	}
	spans, err := r.settledSpans(ctx, routes, topic.Partitions)
	for partition, holds := range spans {
		if offset, found := passed.Lookup(routes, partition); found && offset.At <= holds.End {
			holds.Start = max(holds.Start, offset.At)
		}
		spans[partition] = holds
	}
	return spans, err
}

// settledSpans returns what a topic holds, once the transactions that were open in it have ended.
func (r *Relay) settledSpans(ctx context.Context, topic string, count int32) (map[int32]kafka.Span, error) {
	all, err := r.spans(ctx, topic, kafka.Partitions(count), kafka.ReadUncommitted)
	for tries := 0; err == nil; tries++ {
		var settled map[int32]kafka.Span
		if settled, err = r.spans(ctx, topic, kafka.Partitions(count), kafka.ReadCommitted); err != nil {
			break
		}
		if !slices.ContainsFunc(kafka.Partitions(count), func(p int32) bool { return settled[p].End < all[p].End }) {
			return settled, nil
		}
		if tries%50 == 5 {
			r.cfg.Logger.Warn().Str("topic", topic).Msg("waiting for the open transaction of a replica that was killed; it ends after its transaction.timeout.ms")
		}
		if !pause.For(ctx, 200*time.Millisecond) {
			err = context.Cause(ctx)
		}
	}
	return nil, err
}

// migrate carries the changelog over, and then says so in the settings.
func (r *Relay) migrate(ctx context.Context) error {
	r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Msg("migrating the changelog of an earlier release; that release cannot use it afterwards")
	// An idempotent writer, since a seed that came late could replace a newer winner.
	client, err := r.newClient(ctx, kgo.ProducerLinger(linger))
	if err != nil {
		return err
	}
	defer client.Close()
	m := &migration{Relay: r, writer: client}
	settings := r.settings
	// A record in each shard stops a replica of the earlier release, should one start.
	if err = r.tellShards(ctx, client, record.Expiry(0)); err == nil {
		err = m.seed(ctx)
	}
	if err == nil {
		settings.Leftovers, err = m.moveRouted(ctx)
	}
	if err == nil {
		settings.Migrating = false
		_, err = r.propose(ctx, settings)
	}
	if r.settings = r.journal.settings(); !r.settings.Migrating {
		return rules.Supersede(settings, r.settings)
	}
	return err
}

type migration struct {
	*Relay
	writer  *kgo.Client
	waiting []*kgo.Record
	bytes   int
}

// seed writes each ID of the changelog to its shard, with the time at which it was seen.
func (m *migration) seed(ctx context.Context) error {
	spans, err := m.settledSpans(ctx, m.cfg.Topic, m.settings.Shards)
	if err != nil {
		return err
	}
	var progress Progress
	m.journal.view(func(j *rules.Journal) {
		for shard, holds := range spans {
			spans[shard] = kafka.Span{Start: holds.Start, End: min(holds.End, j.Floors[shard])}
			progress.Total += max(spans[shard].End-holds.Start, 0)
		}
	})
	// IDs that were seen close together share a record, and so are kept up to that much longer.
	grain := max(m.ttl()/64, time.Second)
	type batch struct {
		shard int32
		seen  uint32
	}
	batches, held := map[batch][]record.Fingerprint{}, 0
	limit := min(cmp.Or(m.topics.claims.MaxBytes(), usualBatchBytes), cmp.Or(m.cfg.MaxRequestBytes, usualBatchBytes), usualBatchBytes)
	perRecord := limit / 2 / record.FingerprintSize
	flush := func() error {
		for b, ids := range batches {
			for part := range slices.Chunk(ids, perRecord) {
				m.waiting = append(m.waiting, ownRecord(m.cfg.Topic, b.shard, record.Seeds{Seen: b.seen, IDs: part}.Value()))
			}
		}
		clear(batches)
		held = 0
		return m.flush(ctx)
	}
	reported := time.Now()
	err = m.scan(ctx, m.cfg.Topic, spans, func(read *kgo.Record) error {
		_, ids, err := record.DecodeChangelog(messageOf(read))
		if err != nil && !isForeign(err) {
			return unreadable(read, err)
		}
		seen := uint32(read.Timestamp.Truncate(grain).Add(grain + time.Second).Unix())
		for i := range ids {
			b := batch{record.ShardOf(&ids[i], m.settings.Shards), seen}
			batches[b] = append(batches[b], ids[i])
		}
		held += len(ids)
		progress.Read++
		progress.IDs += int64(len(ids))
		if time.Since(reported) > progressInterval {
			reported = time.Now()
			m.cfg.OnRestore(progress)
		}
		if held*record.FingerprintSize < migrationBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// moveRouted returns the name of the topic to which it has moved the routed records, or "" if there were none.
func (m *migration) moveRouted(ctx context.Context) (string, error) {
	routes := m.cfg.Topic + routeSuffix
	topic, err := m.topics.admin.Describe(ctx, routes)
	if topicsync.NamesACL(err) || err == nil && topic.Partitions == 0 { // a relay by ID had the right
		return "", nil
	}
	if err != nil {
		return "", err
	}
	passed, err := m.groupOffsets(ctx, m.cfg.Group+routeSuffix)
	if err != nil {
		return "", err
	}
	left, err := m.routedLeft(ctx, routes, passed)
	if err != nil {
		return "", err
	}
	config := keptConfig()
	if topic.MaxBytes() > 0 {
		config["max.message.bytes"] = strconv.Itoa(topic.MaxBytes())
	}
	var leftovers topicsync.Topic
	err = m.scan(ctx, routes, left, func(read *kgo.Record) (err error) {
		route, err := routeOf(read)
		if err != nil {
			return unreadable(read, err)
		}
		if leftovers.Name == "" {
			partitions := m.topics.pairs[m.cfg.From[0]].Target().Partitions
			if leftovers, err = topicsync.Ensure(ctx, m.topics.admin, m.cfg.Topic+LeftoversSuffix, partitions, config); err != nil {
				return err
			}
		}
		read.Topic, read.Partition, read.Timestamp = leftovers.Name, route.Partition%leftovers.Partitions, time.Time{}
		m.waiting, m.bytes = append(m.waiting, read), m.bytes+sizeOf(read)
		if m.bytes < migrationBytes {
			return nil
		}
		return m.flush(ctx)
	})
	if err != nil {
		return "", err
	}
	return leftovers.Name, m.flush(ctx)
}

// flush writes what waits, unless another replica has finished meanwhile.
func (m *migration) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Timeout)
	defer cancel()
	if err := m.journal.load(ctx); err != nil {
		return err
	}
	if !m.journal.settings().Migrating {
		return errMigrated
	}
	records := m.waiting
	m.waiting, m.bytes = nil, 0
	return produce(ctx, m.writer, records...)
}

func routeOf(r *kgo.Record) (record.Route, error) {
	var header []byte
	if last := len(r.Headers) - 1; last >= 0 && r.Headers[last].Key == record.RouteName {
		header = r.Headers[last].Value
	}
	return record.DecodeRoute(header)
}

// unroute gives a routed record back the form that it had in the source.
func unroute(e *event) error {
	route, err := routeOf(e.Record)
	if err != nil {
		return finalError{err}
	}
	e.Headers, e.Timestamp, e.id = e.Headers[:len(e.Headers)-1], time.UnixMilli(route.Timestamp), route.Fingerprint
	return nil
}

// finishLeftovers takes the topic of routed records out of the settings once they are copied.
func (k *keeper) finishLeftovers(ctx context.Context, sample rules.Sample) error {
	settings := k.journal.settings()
	leftovers := settings.Leftovers
	sample.Ends = maps.Clone(sample.Ends)
	maps.DeleteFunc(sample.Ends, func(place record.Place, _ rules.End) bool { return place.Topic != leftovers })
	var passed bool
	k.journal.view(func(j *rules.Journal) { passed = sample.Passed(j.Streams) })
	if leftovers == "" || !passed {
		return nil
	}
	settings.Revision, settings.Leftovers = settings.Revision+1, ""
	if _, err := k.journal.append(ctx, k.client, record.Entry{Settings: &settings}); err != nil {
		return err
	}
	k.cfg.Logger.Warn().Strs("topics", []string{k.cfg.Topic + routeSuffix, leftovers}).
		Msg("the routed records of the earlier release are copied, so these topics can be deleted")
	return nil
}
