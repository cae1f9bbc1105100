package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/topicsync"
)

// mostPlaces keeps a snapshot of the journal within one record.
const mostPlaces = 3000

// topics keeps the topics to write in step with the sources, and watches the relay's own.
type topics struct {
	relay  *Relay
	admin  topicsync.Admin
	layout latest[layout]

	// These are set while the relay opens.
	claims, journal topicsync.Topic
	pairs           map[string]*topicsync.Pair // by source
	duplicates      []*topicsync.Pair          // for the topics of dropped records, which are made as dead letters' are

	refreshing  *semaphore.Weighted // a lock that a context can give up on
	missingFrom map[string]time.Time
}

// layout is what a session takes for granted. It ends when that changes.
type layout struct {
	sources map[string]topicLayout
	outputs
}

type outputs struct{ target, claims, verdicts, deadLetters, duplicates topicLayout }

func (l layout) equal(other layout) bool {
	return l.outputs == other.outputs && maps.Equal(l.sources, other.sources)
}

type topicLayout struct {
	name, id   string
	partitions int32
	maxBytes   int // 0 if unknown
}

func layoutOf(t topicsync.Topic) topicLayout {
	return topicLayout{t.Name, t.ID, t.Partitions, t.MaxBytes()}
}

// openPairs creates the topics to write, if they are missing, after the source with the most partitions.
func (t *topics) openPairs(ctx context.Context, sources []topicsync.Topic) error {
	cfg := &t.relay.cfg
	sources = slices.SortedStableFunc(slices.Values(sources), func(a, b topicsync.Topic) int { return cmp.Compare(b.Partitions, a.Partitions) })
	t.pairs, t.duplicates = map[string]*topicsync.Pair{}, nil
	for _, source := range sources {
		pairing := topicsync.Config{From: source.Name, To: cfg.To, DeadLetter: cfg.DeadLetter, Logger: cfg.Logger}
		pair, err := topicsync.Open(ctx, t.admin, pairing)
		if err != nil {
			return err
		}
		t.pairs[source.Name] = pair
		if pairing.DeadLetter = cfg.Duplicates; cfg.Duplicates != "" {
			if pair, err = topicsync.Open(ctx, t.admin, pairing); err != nil {
				return err
			}
			t.duplicates = append(t.duplicates, pair)
		}
	}
	return nil
}

// fold returns the target's partition count if a source has more, and else 0.
func (t *topics) fold() int32 {
	for _, pair := range t.pairs {
		if count := pair.Target().Partitions; count < pair.Source().Partitions {
			return count
		}
	}
	return 0
}

// targetPartition says where the copies of a place go. All replicas say the same, for as long as the target lasts.
func (t *topics) targetPartition(place record.Place) int32 {
	if fold := t.relay.settings.Fold; fold > 0 {
		return place.Partition % fold
	}
	return place.Partition
}

// growTarget adds the partitions that a source has gained, also while no replica ran.
func (t *topics) growTarget(ctx context.Context, now layout) error {
	var needed int32
	for _, source := range now.sources {
		needed = max(needed, source.partitions)
	}
	if t.relay.settings.Fold > 0 || now.target.partitions >= needed {
		return nil
	}
	err := t.admin.Grow(ctx, now.target.name, needed)
	if refused, ok := errors.AsType[*kerr.Error](err); ok && !refused.Retriable && refused != kerr.InvalidPartitions { // or another replica came first
		return finalf("give the target %q %d partitions, as a source has: %w; or add them yourself, and start the relay again", now.target.name, needed, err)
	}
	if err != nil && !errors.Is(err, kerr.InvalidPartitions) {
		return fmt.Errorf("add partitions to the target %q: %w", now.target.name, err)
	}
	return errTargetGrows
}

// errTargetGrows is retriable, as a broker's answer would be.
var errTargetGrows = restartError{fmt.Errorf("the target is gaining partitions: %w", kerr.LeaderNotAvailable)}

// keptConfig is for a topic that the relay trims itself. Retention would forget IDs while the relay is stopped.
// Every managed service lets a topic have these settings.
func keptConfig() map[string]string {
	return map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "message.timestamp.type": "LogAppendTime"}
}

// verdictsConfig keeps little, since only a running session reads a verdict.
func verdictsConfig() map[string]string {
	return map[string]string{"cleanup.policy": "delete", "retention.ms": strconv.FormatInt(time.Hour.Milliseconds(), 10)}
}

// CheckClaims refuses settings of the claims topic under which an ID would be forgotten before its time.
func CheckClaims(config map[string]string, ttl time.Duration) (warnings []string, err error) {
	if config == nil {
		return []string{"cannot check that the topic keeps IDs for the TTL; grant DescribeConfigs on it"}, nil
	}
	switch retention := limitOf(config, "retention.ms"); {
	case compacted(config):
		return nil, ErrStateTopic
	case retention < ttl.Milliseconds():
		return nil, fmt.Errorf("it keeps records for %v, which is less than the TTL; set retention.ms=-1 on it, or lower --ttl",
			time.Duration(retention)*time.Millisecond)
	case limitOf(config, "retention.bytes") != math.MaxInt64:
		return nil, errors.New("it deletes records by size, and so could forget IDs before the TTL; set retention.bytes=-1 on it")
	case retention != math.MaxInt64:
		warnings = append(warnings, "the topic deletes IDs by age, also while the relay is stopped or behind, after which a replica "+
			"without its state directory cannot start; set retention.ms=-1 on it, since the relay trims it")
	}
	if config["message.timestamp.type"] == "CreateTime" {
		warnings = append(warnings, "the TTL runs on the replicas' clocks, and one that is wrong could cut it short; set message.timestamp.type=LogAppendTime")
	}
	return warnings, nil
}

// CheckJournal refuses settings of the journal under which it could lose an entry.
func CheckJournal(config map[string]string) error {
	if compacted(config) || limitOf(config, "retention.ms") != math.MaxInt64 || limitOf(config, "retention.bytes") != math.MaxInt64 {
		return errors.New("it could lose how far the sources are copied; set cleanup.policy=delete, retention.ms=-1 and retention.bytes=-1 on it")
	}
	return nil
}

func compacted(config map[string]string) bool {
	return strings.Contains(config["cleanup.policy"], "compact")
}

// limitOf gives math.MaxInt64 for a limit that is off or not shown.
func limitOf(config map[string]string, name string) int64 {
	if limit, err := strconv.ParseInt(config[name], 10, 64); err == nil && limit >= 0 {
		return limit
	}
	return math.MaxInt64
}

// watchTopics looks at the topics at each interval.
func (r *Relay) watchTopics(ctx context.Context) error {
	for pause.For(ctx, r.cfg.RefreshInterval) {
		_, err := r.topics.refresh(ctx)
		if final := r.asFinal(err); final != nil {
			return final
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, errTargetGrows) {
			r.cfg.Logger.Warn().Err(r.cfg.Clients.Explain(err)).Msg("cannot check the topics for changes")
		}
	}
	return nil
}

// refresh looks at the topics again, follows their changes, and publishes the layout.
func (t *topics) refresh(ctx context.Context) (now layout, err error) {
	if err := t.refreshing.Acquire(ctx, 1); err != nil {
		return now, err
	}
	defer t.refreshing.Release(1)
	cfg := &t.relay.cfg
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	if now.sources, err = t.refreshSources(ctx); err != nil {
		return now, err
	}
	now.target = layoutOf(t.pairs[cfg.From[0]].Target())
	if err := t.growTarget(ctx, now); err != nil {
		return now, err
	}
	if now.claims, err = t.refreshOwn(ctx); err != nil {
		return now, err
	}
	verdicts, err := topicsync.Ensure(ctx, t.admin, cfg.Topic+record.VerdictsSuffix, t.relay.settings.Shards, verdictsConfig())
	if err != nil {
		return now, err
	}
	if verdicts.Partitions < t.relay.settings.Shards || compacted(verdicts.Config) {
		return now, finalf("topic %q cannot take the verdicts; give it cleanup.policy=delete and %d partitions", verdicts.Name, t.relay.settings.Shards)
	}
	now.verdicts = layoutOf(verdicts)
	for name, into := range map[string]*topicLayout{cfg.DeadLetter: &now.deadLetters, cfg.Duplicates: &now.duplicates} {
		if name != "" {
			topic, err := t.describe(ctx, name, "start the relay again to create it anew")
			if err != nil {
				return now, err
			}
			*into = layoutOf(topic)
		}
	}
	if !now.equal(t.layout.now()) {
		t.layout.set(now)
	}
	return now, nil
}

func (t *topics) refreshSources(ctx context.Context) (map[string]topicLayout, error) {
	for _, pair := range slices.AppendSeq(slices.Clone(t.duplicates), maps.Values(t.pairs)) {
		if err := pair.Refresh(ctx); errors.Is(err, topicsync.ErrTargetGone) {
			return nil, finalf("the target %q was deleted, and its copies with it, but their IDs still count as seen; name a new --group and "+
				"--topic to copy everything again, or give --shared-state (TakeOver) once to go on from here", t.relay.cfg.To)
		} else if err != nil {
			return nil, err
		}
	}
	sources := map[string]topicLayout{}
	var places int32
	for name, pair := range t.pairs {
		sources[name] = layoutOf(pair.Source())
		places += sources[name].partitions
	}
	if places > mostPlaces {
		return nil, finalf("the sources have %d partitions, and a relay takes at most %d", places, mostPlaces)
	}
	if name := t.relay.journal.settings().Leftovers; name != "" {
		topic, err := t.describe(ctx, name, "the routed records in it are lost; create it anew to go on without them")
		if err != nil {
			return nil, err
		}
		sources[name] = layoutOf(topic)
	}
	return sources, nil
}

// refreshOwn checks the claims topic and the journal.
func (t *topics) refreshOwn(ctx context.Context) (topicLayout, error) {
	fix := "keep the state directories, which may be the only copy of the IDs; to go on with an empty window, " +
		"name a new --topic and state directory, and " + allowRepeats
	var now [2]topicsync.Topic
	for i, was := range []topicsync.Topic{t.claims, t.journal} {
		var err error
		if now[i], err = t.describe(ctx, was.Name, fix); err != nil {
			return topicLayout{}, err
		}
		if now[i].ID != was.ID {
			return topicLayout{}, finalf("topic %q was deleted and created again; %s", was.Name, fix)
		}
	}
	if _, err := CheckClaims(now[0].Config, t.relay.ttl()); err != nil {
		return topicLayout{}, finalf("topic %q was changed: %w", now[0].Name, err)
	}
	if err := CheckJournal(now[1].Config); err != nil {
		return topicLayout{}, finalf("topic %q was changed: %w", now[1].Name, err)
	}
	return layoutOf(now[0]), nil
}

// describe takes a missing topic at first for a fault that may pass: a broker that has just started may not know it yet.
func (t *topics) describe(ctx context.Context, name, fixIfDeleted string) (topicsync.Topic, error) {
	topic, err := t.admin.Describe(ctx, name)
	switch since, missed := t.missingFrom[name]; {
	case err != nil || topic.Partitions > 0:
		delete(t.missingFrom, name)
	case missed && time.Since(since) > t.relay.cfg.Timeout:
		return topic, finalf("topic %q was deleted; %s", name, fixIfDeleted)
	case !missed:
		t.missingFrom[name] = time.Now()
		fallthrough
	default:
		err = kerr.UnknownTopicOrPartition
	}
	if err != nil {
		return topic, fmt.Errorf("describe topic %q: %w", name, err)
	}
	return topic, nil
}
