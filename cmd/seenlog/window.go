package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/internal/window"
	"github.com/seenlog/seenlog/repository"
)

// maxCapacity is the repository's limit, checked here so that the message names the flag.
const maxCapacity = 1_000_000_000

// windowFlags say which IDs count as seen, once a command's defaults are filled in.
type windowFlags struct {
	Capacity int
	TTL      time.Duration
}

// noWindow is for commands that go by the topic alone, so that nothing need be replayed.
var noWindow = windowFlags{Capacity: 1, TTL: time.Millisecond}

func (f windowFlags) apply(cfg *repository.Config) error {
	if f.Capacity < 1 || f.Capacity > maxCapacity {
		return usageErrorf("--capacity must be from 1 to %d, not %d; --state-dir holds any number of IDs", maxCapacity, f.Capacity)
	}
	if f.TTL != 0 && f.TTL < time.Millisecond {
		return usageErrorf("--ttl must be at least 1ms, not %s", f.TTL)
	}
	cfg.Capacity, cfg.TTL = f.Capacity, f.TTL
	return nil
}

// relayWindowFlags are for the relay, which with --at-least-once announces its window as replicas do.
type relayWindowFlags struct {
	Capacity *int          `group:"repository" env:"SEENLOG_CAPACITY" placeholder:"N" help:"With --at-least-once, remember only so many IDs, or with --state-dir cache them; by default, all are kept on disk."`
	TTL      time.Duration `group:"repository" env:"SEENLOG_TTL" name:"ttl" placeholder:"DURATION" help:"Forget an ID this long after it was added, such as 24h; by default 168h, or with --at-least-once the topic's retention."`
}

func (f relayWindowFlags) apply(cfg *repository.Config) error {
	return windowFlags{*cmp.Or(f.Capacity, new(window.DefaultCapacity)), f.TTL}.apply(cfg)
}

// toolWindowFlags are for commands that go by the window that the topic's replicas announce.
type toolWindowFlags struct {
	Capacity *int           `group:"repository" env:"SEENLOG_CAPACITY" placeholder:"N" help:"How many IDs to remember; by default, as the topic's replicas do, or else all."`
	TTL      *time.Duration `group:"repository" env:"SEENLOG_TTL" name:"ttl" placeholder:"DURATION" help:"Forget an ID this long after it was added; by default, as the topic's replicas do. Without a TTL, or with 0, the topic's retention ends an ID, usually after 7 days."`
}

// over returns the window that the flags make of the replicas'.
func (f toolWindowFlags) over(replicas inspect.Replicas) windowFlags {
	capacity, ttl := replicas.Window(f.Capacity, f.TTL)
	if f.Capacity != nil {
		capacity = *f.Capacity // even 0, to be refused
	}
	return windowFlags{capacity, ttl}
}

// toolWindow is configFlags that ask the topic. They come after readOnly, and after those that can be refused without asking.
type toolWindow struct {
	flags toolWindowFlags
	find  func(repository.Config) (inspect.Replicas, broadcast.Settings, error)
	// replicas and settings are what apply found.
	replicas inspect.Replicas
	settings broadcast.Settings
}

func (f toolWindowFlags) window(ctx context.Context, con *console) *toolWindow {
	return &toolWindow{flags: f, find: func(cfg repository.Config) (inspect.Replicas, broadcast.Settings, error) {
		return findReplicas(ctx, con, cfg)
	}}
}

func (w *toolWindow) apply(cfg *repository.Config) (err error) {
	if err := w.flags.over(nil).apply(cfg); err != nil {
		return err
	}
	if err := checkTopic(*cfg); err != nil {
		return err
	}
	w.replicas, w.settings, err = w.find(*cfg)
	if err != nil {
		return err
	}
	cfg.Unannounced = true
	return w.flags.over(w.replicas).apply(cfg)
}

// isWhole reports whether the command must hold every ID.
func (w *toolWindow) isWhole() bool {
	return w.replicas.Whole(w.flags.Capacity)
}

// quietTopic is for a look beside the command's own connection, which gives the same warnings.
func quietTopic(cfg repository.Config) broadcast.Config {
	quiet := existingTopic(cfg)
	quiet.Logger = zerolog.Nop()
	return quiet
}

// findReplicas leaves a missing topic to the command, which may create it.
func findReplicas(ctx context.Context, con *console, cfg repository.Config) (replicas inspect.Replicas, settings broadcast.Settings, err error) {
	quiet, far := quietTopic(cfg), false
	err = inspect.WithTopic(ctx, quiet, func(topic *broadcast.Topic) error {
		settings = topic.Settings()
		replicas, far, err = inspect.FindReplicas(ctx, topic)
		return err
	})
	if err == nil && far && !cfg.ReadOnly {
		err = inspect.Restate(ctx, quiet, replicas)
	}
	if errors.Is(err, broadcast.ErrTopicMissing) {
		return nil, nil, nil
	}
	if replicas.Disagree() {
		con.notef("the topic's replicas disagree, so a copy that one drops can get through another: they have %s", replicas)
	}
	return replicas, settings, err
}
