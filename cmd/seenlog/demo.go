package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/cli/demo"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

type demoCmd struct{}

func (*demoCmd) Help() string {
	return `Starts the embedded broker and three processes, which all get the same stream with duplicates in it. One is restarted, and one is killed in its handler. Exits with 1 if any ID was handled twice or never.

Example:

	seenlog demo`
}

func (*demoCmd) Run(ctx context.Context, con *console) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	broker, err := kafkatest.Start()
	if err != nil {
		return err
	}
	defer broker.Close()

	err = demo.Run(ctx, []string{self, "demo-replica", strings.Join(broker.Brokers(), ",")}, con.out, con.err)
	if errors.Is(err, demo.ErrNotOnce) {
		return exitError{exitNo, err}
	}
	return err
}

// demoReplicaCmd is the demo's child process. It takes none of the
// shared flags, because the user's SEENLOG_ variables are not meant for it.
type demoReplicaCmd struct {
	Brokers   string        `arg:""`
	LeaseTerm time.Duration `default:"10s"`
}

func (c *demoReplicaCmd) Run(ctx context.Context, con *console) error {
	repo, err := repository.Open(ctx, repository.Config{
		Brokers:   strings.Split(c.Brokers, ","),
		Topic:     "demo-seen",
		Capacity:  100_000,
		LeaseTerm: c.LeaseTerm,
		Logger:    con.logger(zerolog.ErrorLevel),
	})
	if err != nil {
		return err
	}
	return errors.Join(demo.Serve(ctx, repo, con.in, con.out), repo.Close())
}
