package main

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/kafkatest"
)

func TestRelayCopiesUntilItIsStopped(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	if err := broker.CreateTopic("in", 1); err != nil {
		t.Fatal(err)
	}
	records := recordtest.New(t, broker.Brokers())
	records.Write("in", recordtest.Events(0, "a", "b", "a")...)

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan result, 1)
	go func() {
		ended <- seenlogWith(ctx, "", "relay", "-b", broker.Brokers()[0], "-t", "seen", "--from", "in", "--to", "out", "--group", "g")
	}()
	faketest.Eventually(t, "the commit", func() bool { return len(ended) > 0 || records.Committed("g", "in", 0) == 3 })
	stop()
	got := <-ended
	got.expect(t, exitOK, "")
	if !strings.Contains(got.stderr, "copied 2 records, dropped 1 duplicate") || strings.Contains(got.stderr, "serving") {
		t.Errorf("the relay said: %s", got.stderr)
	}
}

func TestRelayRefusesBadFlagsBeforeItConnects(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for flags, message := range map[string]string{
		"--from a --to a --group g":                                   "three different topics",
		"--from a --to seen --group g":                                "three different topics",
		"--from a --to b --group=":                                    "must not be empty",
		"--from a --to b":                                             "--group",
		"--from a --to b --group g --listen 9464":                     "--listen",
		"--from a --to b --group g --listen " + taken.Addr().String(): "in use",
	} {
		args := append([]string{"relay", "-b", taken.Addr().String(), "-t", "seen"}, strings.Fields(flags)...)
		seenlog(t, args...).expectFailure(t, exitUsage, message)
	}
}
