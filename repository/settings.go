package repository

import (
	"fmt"
	"strings"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
)

// reviewSettings warns of topic settings that weaken a promise.
func (r *Repository) reviewSettings(settings broadcast.Settings) {
	retention, limited := settings.Retention()
	if limited && retention < r.cfg.TTL {
		r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).Stringer("retention", retention).Stringer("ttl", r.cfg.TTL).
			Msg("the topic drops IDs before their TTL, so a restart forgets them; raise retention.ms")
	}
	if settings != nil && !limited && !r.cfg.ReadOnly {
		r.cfg.Logger.Warn().Str("topic", r.cfg.Topic).
			Msg("the topic keeps every ID for ever; set cleanup.policy=compact,delete and a retention.ms")
	}
}

func (r *Repository) leasesUnsafe() error {
	server := "HOST:PORT"
	if len(r.cfg.Brokers) > 0 {
		server = strings.Join(r.cfg.Brokers, ",")
	}
	return fmt.Errorf("%w: %q is compacted with a lag under %v, which could hide a live lease; run "+
		"`kafka-configs.sh --bootstrap-server %s --alter --entity-type topics --entity-name %s --add-config min.compaction.lag.ms=3600000` "+
		"and open the repository again", ErrLeasesUnsafe, r.cfg.Topic, protocol.LeaseCover, server, r.cfg.Topic)
}
