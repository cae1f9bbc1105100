package inspect

import (
	"cmp"
	"context"
	"errors"

	"github.com/seenlog/seenlog/broadcast"
)

// WithTopic lends use a read-only connection to a state topic.
func WithTopic(ctx context.Context, cfg broadcast.Config, use func(*broadcast.Topic) error) error {
	cfg.ReadOnly = true
	topic, err := broadcast.Connect(ctx, cfg)
	if err != nil {
		return err
	}
	err = use(topic)
	return errors.Join(err, topic.Close())
}

// RetentionToCreate returns the settings by which --topic-config limits the retention of a missing topic.
func RetentionToCreate(config map[string]string) broadcast.Settings {
	return broadcast.Settings{"cleanup.policy": cmp.Or(config["cleanup.policy"], "delete"), "retention.ms": config["retention.ms"]}
}
