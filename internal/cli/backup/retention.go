package backup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/inspect"
)

// unlimited is the retention of a topic that deletes nothing, as Kafka writes it.
const unlimited = -1

// ErrShortRetention says that the topic to import into would forget the IDs sooner than the one that was exported.
var ErrShortRetention = errors.New("the topic forgets sooner than the one that was exported")

// retentionToState returns an export's RetentionMS.
func retentionToState(settings broadcast.Settings, ttl time.Duration) int64 {
	if retention, limited := settings.Retention(); ttl > 0 || limited {
		return cmp.Or(ttl, retention).Milliseconds()
	}
	if settings == nil {
		return 0
	}
	return unlimited
}

// specFor returns how to create a topic that remembers as long as the one that an ID was exported from.
// The oldest ID comes first, so its age is the best guess where the export does not say.
func specFor(spec broadcast.Spec, first entry) *broadcast.Spec {
	const day = 24 * time.Hour
	switch stated := first.export.RetentionMS; {
	case stated < 0:
		config := map[string]string{"retention.ms": strconv.Itoa(unlimited)}
		maps.Copy(config, spec.Config)
		spec.Config = config
	case stated > 0:
		spec.MinRetention = first.export.retention()
	case !first.added.IsZero() && !first.export.Exported.IsZero():
		spec.MinRetention = first.export.Exported.Sub(first.added).Truncate(day) + day
	}
	return &spec
}

// retention is the longest duration for an export without a limit.
func (l *firstLine) retention() time.Duration {
	const mostMS = math.MaxInt64 / int64(time.Millisecond)
	if l.RetentionMS < 0 {
		return math.MaxInt64
	}
	return time.Duration(min(l.RetentionMS, mostMS)) * time.Millisecond
}

// checkRetention wants the export's retention, or a shorter one that the user has chosen for a missing topic.
func checkRetention(settings broadcast.Settings, export *firstLine, topicConfig map[string]string) error {
	wanted := export.retention()
	if limit, limited := inspect.RetentionToCreate(topicConfig).Retention(); limited {
		wanted = min(wanted, limit)
	}
	if settings.Keeps(wanted) {
		return nil
	}
	retention, _ := settings.Retention()
	return fmt.Errorf("%w, after %v; set its retention.ms to %d, or accept that with --ttl %[2]v, which leaves out older IDs",
		ErrShortRetention, retention, export.RetentionMS)
}
