package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/identify"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/kafka/franzgo"
	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
	"github.com/seenlog/seenlog/internal/topicsync"
)

// errRaced makes a start look at the topics again. ask.Until retries what a broker calls retriable.
var errRaced = fmt.Errorf("another replica is setting the relay up: %w", kerr.LeaderNotAvailable)

func (r *Relay) open(ctx context.Context) error {
	r.topics = &topics{relay: r, admin: topicsync.NewAdmin(franzgo.Admin(r.client), r.cfg.Replicas), refreshing: semaphore.NewWeighted(1), missingFrom: map[string]time.Time{}}
	r.journal = &journal{relay: r, topic: r.cfg.Topic + record.JournalSuffix}
	asking, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	err := r.cfg.Clients.Guard(asking, func(ctx context.Context) error {
		brokers, err := r.admin.BrokerMetadata(ctx)
		r.cluster = brokers.Cluster
		return err
	})
	if err != nil {
		return err
	}
	// One broker has answered, so the addresses are right, and a fault of another is waited out.
	if err := r.awaitSetUp(ctx); err != nil {
		return err
	}
	if r.settings.Migrating {
		if err := r.migrate(ctx); err != nil {
			return fmt.Errorf("migrate the changelog %q: %w", r.cfg.Topic, err)
		}
	}
	asking, cancel = context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	if _, err := franzgo.Retry(asking, func() (layout, error) { return r.topics.refresh(asking) }); err != nil {
		return err
	}
	if err := r.markShards(asking); err != nil {
		return err
	}
	r.windows, err = openWindows(r)
	return err
}

// awaitSetUp outwaits the sessions of an earlier release's replicas, which may have been killed.
func (r *Relay) awaitSetUp(ctx context.Context) (err error) {
	for began, tries := time.Now(), 0; ; tries++ {
		asking, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
		r.settings, err = franzgo.Retry(asking, func() (record.Settings, error) { return r.setUp(asking) })
		cancel()
		if !errors.Is(err, errOldMembers) || time.Since(began) > oldSession {
			return err
		}
		if tries == 0 {
			r.cfg.Logger.Warn().Msg("waiting for the replicas of the earlier release to leave the group; stop them all, so that their changelog can be migrated")
		}
		if !pause.For(ctx, 500*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// setUp returns the settings, once the journal has this replica's. It refuses what is wrong before it creates anything.
func (r *Relay) setUp(ctx context.Context) (ours record.Settings, err error) {
	t := r.topics
	sources, err := r.describeSources(ctx)
	if err != nil {
		return ours, err
	}
	ours = record.Settings{
		Group: r.cfg.Group, Sources: slices.Sorted(slices.Values(r.cfg.From)), Target: r.cfg.To, Rule: RuleName(r.cfg.ID), TTL: r.cfg.TTL.Milliseconds(),
	}
	var target topicsync.Topic
	for name, into := range map[string]*topicsync.Topic{r.cfg.Topic: &t.claims, r.journal.topic: &t.journal, r.cfg.To: &target} {
		if *into, err = t.admin.Describe(ctx, name); err != nil {
			return ours, fmt.Errorf("describe topic %q: %w", name, err)
		}
	}
	ours.ClaimsID, ours.TargetID = t.claims.ID, target.ID
	var found record.Settings
	if t.journal.Partitions > 0 {
		if err := r.journal.load(ctx); err != nil {
			return ours, err
		}
		found = r.journal.settings()
	}
	ours.Revision, ours.Shards, ours.Migrating, ours.Leftovers = found.Revision, found.Shards, found.Migrating, found.Leftovers
	if found.Revision == 0 {
		ours.Migrating, err = r.checkFirstStart(ctx)
	} else {
		err = r.checkRestart(ctx, found, ours)
	}
	if !r.cfg.KeepSettings {
		ours.TTL = r.agreeOnTTL(found)
	}
	if err == nil && t.claims.Partitions > 0 {
		_, err = CheckClaims(t.claims.Config, ttlOf(ours))
	}
	if err != nil {
		return ours, fmt.Errorf("topic %q cannot hold this relay's IDs: %w", r.cfg.Topic, err)
	}
	if err := rules.Unchanged(found, ours, r.cfg.Shards); r.cfg.KeepSettings && found.Revision > 0 && err != nil {
		return ours, fmt.Errorf("topic %q is prepared already, and only a replica that starts may change its settings: %w", r.cfg.Topic, err)
	}

	if err := r.createTopics(ctx, sources, ours); err != nil {
		return ours, err
	}
	ours.ClaimsID, ours.TargetID = t.claims.ID, t.pairs[r.cfg.From[0]].Target().ID
	if found.Revision == 0 {
		ours.Shards = t.claims.Partitions
	}
	ours.Since, ours.Fold = r.since(found, sources), found.Fold
	ours.TTLs = rules.HistoryAfter(found, ours.TTL, time.Now())
	if found.Target != ours.Target || found.TargetID != ours.TargetID {
		ours.Fold = t.fold()
	}
	if reflect.DeepEqual(found, ours) {
		return found, nil
	}
	return r.propose(ctx, ours)
}

// agreeOnTTL keeps the longer TTL, since one replica with old or missing flags would else delete IDs for good.
func (r *Relay) agreeOnTTL(found record.Settings) (milliseconds int64) {
	if asked := r.cfg.TTL.Milliseconds(); asked >= found.TTL || r.cfg.ShortensTTL {
		return asked
	}
	r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Msgf("keeping the relay's TTL of %v, though this replica has %v; give it --ttl %[1]v (TTL), "+
		"or to shorten the window, give every replica the shorter one, and %[3]s once", ttlOf(found), r.cfg.TTL, allowRepeats)
	return found.TTL
}

// since sets the time of the sources that are new, or not yet begun. It never moves one forward,
// or "two hours ago" would skip more with each start that fails.
func (r *Relay) since(found record.Settings, sources []topicsync.Topic) map[string]record.Since {
	since, given := maps.Clone(found.Since), max(r.cfg.Since.UnixMilli(), 0)
	for _, source := range sources {
		isNew := !slices.Contains(found.Sources, source.Name)
		if !isNew && !found.Migrating { // a new revision would make another replica's migration start again
			stored, isSet := since[source.Name]
			r.journal.view(func(j *rules.Journal) { isNew = !j.HasBegun(source.Name) && (!isSet || given < stored.UnixMilli) })
		}
		if isNew && !r.cfg.Since.IsZero() {
			if since == nil {
				since = map[string]record.Since{}
			}
			since[source.Name] = record.Since{UnixMilli: given, Partitions: source.Partitions}
		}
	}
	return since
}

// propose writes the next revision of the settings. The journal must not be followed yet.
func (r *Relay) propose(ctx context.Context, settings record.Settings) (record.Settings, error) {
	entry := record.Entry{Settings: &settings, Floors: map[int32]int64{}}
	if settings.Revision == 0 { // what the topic holds so far is not for the shards
		spans, err := r.spans(ctx, r.cfg.Topic, kafka.Partitions(settings.Shards), kafka.ReadUncommitted)
		if err != nil {
			return settings, err
		}
		for shard, holds := range spans {
			entry.Floors[shard] = holds.End
		}
	}
	settings.Revision++
	if _, err := r.journal.write(ctx, r.client, entry); err != nil {
		return settings, err
	}
	if err := r.journal.load(ctx); err != nil {
		return settings, err
	}
	if !reflect.DeepEqual(r.journal.settings(), settings) {
		return settings, errRaced
	}
	return settings, nil
}

// newTopicTries lets a source that has just been created reach the broker that is asked.
const newTopicTries = 20

func (r *Relay) describeSources(ctx context.Context) (sources []topicsync.Topic, err error) {
	for _, name := range r.cfg.From {
		source, err := r.topics.admin.Describe(ctx, name)
		for tries := 0; tries < newTopicTries && err == nil && source.Partitions == 0 && pause.For(ctx, 100*time.Millisecond); tries++ {
			source, err = r.topics.admin.Describe(ctx, name)
		}
		switch {
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			return nil, finalf("describe topic %q: authorization failed; grant Read on it", name)
		case err != nil:
			return nil, fmt.Errorf("describe topic %q: %w", name, err)
		case source.Partitions == 0:
			return nil, fmt.Errorf("the topic to copy, %q, does not exist", name)
		case source.ID == "" && !r.cfg.NeverRecreated:
			return nil, errors.New("these brokers give topics no IDs, so a recreated topic could not be told from the old one; " +
				"use Kafka 2.8 or later, or promise --never-recreated (NeverRecreated)")
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// checkFirstStart is for a relay without a journal. It reports whether there is a changelog to migrate.
func (r *Relay) checkFirstStart(ctx context.Context) (migrate bool, err error) {
	if compacted(r.topics.claims.Config) {
		return false, ErrStateTopic
	}
	first, err := r.firstRecord(ctx)
	if err != nil {
		return false, err
	}
	if first != nil {
		switch _, err := record.DecodeChange(messageOf(first)); {
		case errors.Is(err, record.ErrOldChangelog):
			return true, r.checkMigration(ctx, first)
		case errors.Is(err, record.ErrNotChangelog):
			return false, fmt.Errorf("%w; name a topic that does not exist yet", ErrStateTopic)
		case err != nil:
			return false, err
		}
		if r.journalHasSettings(ctx) {
			return false, errRaced
		}
		return false, fmt.Errorf("its journal %q was deleted, which said how far the sources are copied; keep this topic, which has the IDs; "+
			"to go on from the group's offsets with an empty window, name a new --topic and state directory, and %s", r.journal.topic, allowRepeats)
	}
	return r.checkUnusedGroup(ctx)
}

// journalHasSettings looks once more, since another replica may have started just now.
func (r *Relay) journalHasSettings(ctx context.Context) bool {
	topic, err := r.topics.admin.Describe(ctx, r.journal.topic)
	return err == nil && topic.Partitions > 0 && r.journal.load(ctx) == nil && r.journal.settings().Revision > 0
}

// firstRecord reads the claims topic's oldest record in the first partition that has one. It passes over
// the sync records that a repository wrote before it refused the topic.
func (r *Relay) firstRecord(ctx context.Context) (first *kgo.Record, err error) {
	partitions := kafka.Partitions(r.topics.claims.Partitions)
	if len(partitions) == 0 {
		return nil, nil
	}
	spans, err := r.spans(ctx, r.cfg.Topic, partitions, kafka.ReadUncommitted)
	for _, partition := range partitions {
		if err != nil || first != nil {
			break
		}
		err = r.scan(ctx, r.cfg.Topic, map[int32]kafka.Span{partition: spans[partition]}, func(read *kgo.Record) error {
			if record.Decode(messageOf(read)).Action == record.Marker {
				return nil
			}
			first = read
			return errEnough
		}, kgo.FetchIsolationLevel(kgo.ReadUncommitted()), kgo.FetchMaxPartitionBytes(16<<10))
	}
	return first, err
}

func (r *Relay) checkRestart(ctx context.Context, found, ours record.Settings) error {
	if r.topics.claims.Partitions == 0 && found.ClaimsID == "" { // these brokers give no IDs to compare
		ours.ClaimsID = "none"
	}
	consent := r.cfg.Consent
	if found.Rule != ours.Rule && found.ClaimsID == ours.ClaimsID && !consent.AllowRepeats {
		unused, err := r.isUnused(ctx)
		if err != nil {
			return err
		}
		consent.AllowRepeats = unused // as after a misspelt name: there is no earlier event to repeat
	}
	if err := rules.Agree(found, ours, consent); err != nil {
		return err
	}
	// Replicas that ran beside each other with different settings would take the relay from each other in turn.
	if change := rules.Supersede(found, ours); change != nil {
		return r.checkStopped(ctx, found.Group)
	}
	return nil
}

// isUnused reports whether the relay has copied nothing, and has never held an ID, which an import could also have given it.
func (r *Relay) isUnused(ctx context.Context) (unused bool, err error) {
	r.journal.view(func(j *rules.Journal) { unused = j.Untouched() })
	if !unused {
		return false, nil
	}
	spans, err := r.spans(ctx, r.cfg.Topic, kafka.Partitions(r.topics.claims.Partitions), kafka.ReadUncommitted)
	if err != nil {
		return false, err
	}
	for _, holds := range spans {
		if holds.Start > 0 {
			return false, nil
		}
	}
	err = r.scan(ctx, r.cfg.Topic, spans, func(read *kgo.Record) error {
		change, _ := record.DecodeChange(messageOf(read)) // what cannot be read may hold IDs
		switch change.(type) {
		case record.Expiry, *record.Checkpoint: // an idle shard writes these too
			return nil
		}
		unused = false
		return errEnough
	}, kgo.FetchIsolationLevel(kgo.ReadUncommitted()), kgo.FetchMaxPartitionBytes(16<<10))
	return unused, err
}

// checkStopped refuses a group that has members.
func (r *Relay) checkStopped(ctx context.Context, group string) error {
	members, err := r.countMembers(ctx, group)
	if err == nil && members > 0 {
		err = fmt.Errorf("the group %q still runs on it with other settings; two relays cannot share their IDs, "+
			"so stop all its replicas first, and wait for session.timeout.ms if one was killed", group)
	}
	return err
}

func (r *Relay) countMembers(ctx context.Context, group string) (int, error) {
	groups, err := r.admin.DescribeGroups(ctx, group)
	if err == nil {
		err = groups[group].Err
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, fmt.Errorf("describe the group %q: %w", group, err)
	}
	return len(groups[group].Members), nil
}

func (r *Relay) createTopics(ctx context.Context, sources []topicsync.Topic, ours record.Settings) (err error) {
	t := r.topics
	if err := t.openPairs(ctx, sources); err != nil {
		return err
	}
	// Nothing else would show this before the first crash.
	if lacking := topicsync.Lacking(ctx, franzgo.Admin(r.client), []topicsync.ACL{{Topic: r.cfg.To}}); len(lacking) > 0 {
		return finalf("authorization failed; grant %s, which tells after a crash whether a commit happened", lacking[0])
	}
	config := keptConfig()
	maps.Copy(config, r.cfg.TopicConfig)
	if t.claims, err = topicsync.Ensure(ctx, t.admin, r.cfg.Topic, cmp.Or(r.cfg.Shards, defaultShards), config); err != nil {
		return err
	}
	// Version 1 left it to retention to delete IDs. If this is refused, the warning below says what to do.
	if ours.Migrating && t.claims.Config != nil && t.admin.Alter(ctx, r.cfg.Topic, map[string]string{"retention.ms": "-1"}) == nil {
		t.claims.Config["retention.ms"] = "-1"
	}
	warnings, err := CheckClaims(t.claims.Config, ttlOf(ours))
	if err != nil {
		return fmt.Errorf("topic %q cannot hold this relay's IDs: %w", r.cfg.Topic, err)
	}
	for _, warning := range warnings {
		r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Msg(warning)
	}
	maps.Copy(config, keptConfig()) // the journal gets the user's other settings, such as min.insync.replicas
	if t.journal, err = topicsync.Ensure(ctx, t.admin, r.journal.topic, 1, config); err != nil {
		return err
	}
	if err := CheckJournal(t.journal.Config); err != nil {
		return fmt.Errorf("topic %q cannot be the journal: %w", t.journal.Name, err)
	}
	return nil
}

// RuleName describes how a rule reads IDs. The journal stores it, so it must stay the same across releases.
func RuleName(rule eventid.Rule) string {
	parts := rule.Parts
	if len(parts) == 0 {
		parts = []eventid.Part{eventid.FromHeader(eventid.Header)}
	}
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = part.String()
	}
	name := strings.Join(names, " and ")
	if rule.Exact {
		name += ", byte for byte"
	}
	if rule.DecodesKeys() {
		name += ", with framed keys decoded"
	}
	if rule.DecodesContent() || rule.Registry != nil && identify.KeyOnly(rule) { // a key is stored with its value's digest
		name += ", with framed values decoded"
	}
	return name
}
