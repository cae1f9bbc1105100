package main

import (
	"fmt"
	"time"

	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/repository"
)

// keptTTL is configFlags for commands that add IDs, and comes after their window. It refuses a --ttl that the topic
// cannot keep. repository.Open leaves that to tools, so that they can still look into such a topic, and repair it.
type keptTTL struct{ window *toolWindow }

func (k keptTTL) apply(cfg *repository.Config) error {
	settings := k.window.settings
	if settings == nil {
		settings = inspect.RetentionToCreate(cfg.TopicConfig)
	}
	if k.window.flags.TTL == nil || settings.Keeps(cfg.TTL) {
		return nil
	}
	retention, _ := settings.Retention()
	return usageErrorf("topic %s keeps IDs for %v, so they would be forgotten before their TTL of %v; lower --ttl, or %s",
		printable(cfg.Topic), retention, cfg.TTL, raiseRetention(cfg.TTL))
}

func raiseRetention(to time.Duration) string {
	return fmt.Sprintf("raise the topic's retention.ms to %d", to.Milliseconds())
}
