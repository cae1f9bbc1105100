// Package faketest gives this module's tests the embedded broker with its
// fault injection, which kafkatest keeps out of the public API.
package faketest

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Patience bounds every wait for a condition. It is generous because it only
// matters when a test fails.
const Patience = 60 * time.Second

// New starts a one-node cluster that is closed when the test ends.
func New(tb testing.TB, opts ...kfake.Opt) *kfake.Cluster {
	tb.Helper()
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(100 * time.Millisecond)}
	cluster, err := kfake.NewCluster(append(defaults, opts...)...)
	if err != nil {
		tb.Fatalf("start the embedded broker: %v", err)
	}
	tb.Cleanup(cluster.Close)
	return cluster
}

// Eventually waits until cond holds, and fails the test after Patience.
func Eventually(tb testing.TB, what string, cond func() bool) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for !cond() {
		if time.Now().After(deadline) {
			tb.Fatalf("still waiting after %v for: %s", Patience, what)
		}
		time.Sleep(2 * time.Millisecond)
	}
}
