package repository

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
)

// replay rebuilds the core from the end of the log.
func (r *Repository) replay(ctx context.Context, log stateLog) error {
	plan, err := r.planReplay(ctx, log)
	if err != nil {
		return err
	}
	r.mu.Lock()
	before, evictions := r.core.Counts, r.core.Window.Evictions
	r.unlock()
	for again := true; again; {
		r.mu.Lock()
		r.core.Reset(int32(len(plan.Ends)), errRebuilt)
		r.core.Counts.Applied, r.core.Counts.Skipped, r.core.Window.Evictions = before.Applied, before.Skipped, evictions
		r.unlock()

		r.reportProgress(plan)
		err := log.Read(ctx, plan.From, plan.Ends, func(records []broadcast.Record) error {
			for i := range records {
				plan.Note(&records[i])
			}
			r.apply(records)
			r.reportProgress(plan)
			return nil
		})
		if err != nil {
			return err
		}

		r.mu.Lock()
		again = plan.Widen(r.core.Window.Len(), r.core.Window.NewestEvicted)
		r.unlock()
	}
	return nil
}

func (r *Repository) planReplay(ctx context.Context, log stateLog) (*protocol.ReplayPlan, error) {
	now := time.Now().Add(time.Duration(r.skew.Load()) * time.Millisecond)
	starts, err := log.Starts(ctx)
	if err != nil {
		return nil, err
	}
	ends, err := log.Ends(ctx)
	if err != nil {
		return nil, err
	}
	unexpired, leasesFrom := starts, ends
	if r.cfg.TTL > 0 {
		if unexpired, err = log.OffsetsAt(ctx, now.Add(-r.cfg.TTL)); err != nil {
			return nil, err
		}
	}
	if !r.cfg.ReadOnly {
		if leasesFrom, err = log.OffsetsAt(ctx, now.Add(-broadcast.LeaseCover)); err != nil {
			return nil, err
		}
	}
	return protocol.NewReplayPlan(starts, ends, unexpired, leasesFrom, r.cfg.Capacity), nil
}

func (r *Repository) reportProgress(plan *protocol.ReplayPlan) {
	read, total := plan.Progress()
	r.cfg.OnProgress(Progress{read, total})
}

// apply hands records to the core.
func (r *Repository) apply(records []broadcast.Record) {
	r.mu.Lock()
	now := r.now().Mono
	for i := range records {
		r.core.Apply(&records[i], now)
	}
	horizon := r.core.Window.Horizon
	warn := r.ready && !r.warnedHorizon && horizon > 0 && horizon < time.Minute && (r.cfg.TTL == 0 || horizon < r.cfg.TTL)
	r.warnedHorizon = r.warnedHorizon || warn
	r.unlock()

	if warn {
		r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Stringer("horizon", horizon).Int("capacity", r.cfg.Capacity).
			Msg("IDs are evicted within a minute, so later duplicates get through; raise the capacity")
	}
	for i := range records {
		if record := &records[i]; record.Action == broadcast.Unreadable {
			r.skipLog.Warn().Err(record.Err).Str("topic", r.cfg.Topic).Int32("partition", record.Partition).
				Int64("offset", record.Offset).Msg("skipped a record that cannot be understood")
		}
	}
}

// reviewSettings warns of topic settings that weaken a promise, and returns why
// leases must be refused, if they must.
func (r *Repository) reviewSettings(settings broadcast.Settings) (leaseFault error) {
	retention, limited := settings.Retention()
	if limited && retention < r.cfg.TTL {
		r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Stringer("retention", retention).Stringer("ttl", r.cfg.TTL).
			Msg("the topic drops IDs before their TTL, so a restart forgets them; raise retention.ms")
	}
	if settings != nil && !limited && !r.cfg.ReadOnly {
		r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).
			Msg("the topic keeps every ID for ever; set cleanup.policy=compact,delete and a retention.ms")
	}
	if settings.SafeForLeases() {
		return nil
	}
	server := "HOST:PORT"
	if len(r.cfg.Brokers) > 0 {
		server = strings.Join(r.cfg.Brokers, ",")
	}
	return fmt.Errorf("%w: %q is compacted with a lag under %v, which could hide a live lease; run "+
		"`kafka-configs.sh --bootstrap-server %s --alter --entity-type topics --entity-name %s --add-config min.compaction.lag.ms=3600000` "+
		"and open the repository again", ErrLeasesUnsafe, r.cfg.Topic, broadcast.LeaseCover, server, r.cfg.Topic)
}
