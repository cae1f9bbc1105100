package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/kafka/config"
)

type relayMode uint8

const (
	eitherMode relayMode = iota // the topic decides
	exactlyOnce
	atLeastOnce
)

// modeByFlags gives eitherMode unless a flag belongs to one relay alone.
func (c *relayCmd) modeByFlags(parsed *kong.Context) (relayMode, error) {
	ours := given(parsed, "shard-by", "commit-interval", "standbys", "since", "duplicates", "observe", "allow-repeats", "prepare")
	switch {
	case c.ExactlyOnce:
		ours = "exactly-once"
	case len(c.From) > 1:
		ours = "from, given more than once,"
	}
	switch {
	case c.AtLeastOnce && ours != "":
		return 0, usageErrorf("--%s is for the exactly-once relay; leave out that, or --at-least-once", ours)
	case c.AtLeastOnce:
		return atLeastOnce, nil
	case ours != "":
		return exactlyOnce, nil
	}
	return eitherMode, nil
}

// checkRepositoryFlags is for the exactly-once relay. No flag but --at-least-once may weaken the promise, so
// those that tune a repository are passed over. A scope is refused, since others would be meant to share the topic.
func (c *relayCmd) checkRepositoryFlags(con *console, parsed *kong.Context) error {
	if c.Scope != "" {
		return usageErrorf("the exactly-once relay's topic serves one relay, and has no scopes; " +
			"leave out --scope and SEENLOG_SCOPE, and give each relay its own --topic, or else give --at-least-once")
	}
	if flag := given(parsed, "capacity", "packed", "lease-term", "strict"); flag != "" {
		con.notef("--%s has no effect without --at-least-once: this relay keeps every ID for the TTL, and copies exactly once", flag)
	}
	return nil
}

// modeByTopic chooses the exactly-once relay unless the topic is a state topic.
func (c *relayCmd) modeByTopic(ctx context.Context, con *console) (relayMode, error) {
	mode, err := c.modeOfTopic(ctx, con)
	return cmp.Or(mode, exactlyOnce), err
}

// modeOfTopic gives eitherMode for a topic that is missing or empty. It looks with the
// user's own driver, since a state topic may be out of franz-go's reach.
func (f *topicFlags) modeOfTopic(ctx context.Context, con *console) (relayMode, error) {
	merged, err := f.properties()
	if err != nil {
		return 0, err
	}
	_, _ = config.TakeTuning(merged) // the chosen relay checks these
	conn, err := f.connectionWith(con, merged)
	if err != nil {
		return 0, err
	}
	cfg, err := f.configWith(conn)
	if err != nil {
		return 0, err
	}
	topic, err := broadcast.Connect(ctx, quietTopic(cfg))
	if errors.Is(err, broadcast.ErrTopicMissing) {
		return eitherMode, nil
	}
	if err != nil {
		return 0, err
	}
	defer topic.Close()
	if topic.Settings().Compacted() {
		return atLeastOnce, nil
	}
	return modeByRecords(ctx, topic)
}

// modeByRecords looks at each partition's last records.
func modeByRecords(ctx context.Context, topic *broadcast.Topic) (relayMode, error) {
	const lastOffsets = 64
	from, err := topic.Starts(ctx)
	if err != nil {
		return 0, err
	}
	ends, err := topic.Ends(ctx)
	if err != nil {
		return 0, err
	}
	for p, end := range ends {
		from[p] = max(from[p], end-lastOffsets)
	}
	mode := eitherMode
	err = topic.Read(ctx, from, ends, func(records []broadcast.Record) error {
		if len(records) > 0 {
			mode = atLeastOnce
		}
		return nil
	})
	if isRelayTopic(err) {
		return exactlyOnce, nil
	}
	return mode, err
}
