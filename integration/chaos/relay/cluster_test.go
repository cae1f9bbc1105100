//go:build integration

package relay

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/pause"
)

const (
	brokerCount = 3
	// brokerSession is how long the controller takes to give up on a broker.
	brokerSession = 5 * time.Second
)

type cluster struct {
	*testbed.Cluster
	admin *kafka.AdminClient
}

// busyBrokers are those of the fault run.
func busyBrokers() testbed.Options {
	return testbed.Options{Properties: map[string]string{
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
		// A broker that is back soon leads again, so that the next fault finds work on it.
		"leader.imbalance.check.interval.seconds": "5",
		// After a kill, a broker checks each partition's last segment.
		"log.segment.bytes": "16777216", "log.index.size.max.bytes": "1048576",
	}}
}

// startCluster leaves the brokers' files in dir: only their segments show how each partition ended a transaction.
func startCluster(t *testing.T, dir string, options testbed.Options) *cluster {
	c := &cluster{}
	options.Nodes = brokerCount
	c.Cluster = must(testbed.StartCluster(t.Context(), options))(t)
	t.Cleanup(func() { check(t, c.CloseInto(filepath.Join(dir, "brokers"))) })
	c.admin = must(kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": c.addresses(), "log_level": 0, "reconnect.backoff.max.ms": 500}))(t)
	t.Cleanup(c.admin.Close)
	return c
}

func (c *cluster) addresses() string { return strings.Join(c.Brokers(), ",") }

// A brokerFault harms a broker, and returns once it runs again. Each of them leads partitions and coordinates transactions.
type brokerFault struct {
	name string
	play func(context.Context, *cluster, *testbed.Node, *rand.Rand) error
}

func brokerFaults() []brokerFault {
	return []brokerFault{
		// One that comes back sooner makes Kafka itself tear transactions, as TestACoordinatorCrashesInACommit shows.
		{"Kill a broker", func(ctx context.Context, c *cluster, node *testbed.Node, _ *rand.Rand) error {
			return errors.Join(node.Kill(), c.restartDeposed(ctx, node))
		}},
		{"Freeze a broker until it is deposed", func(ctx context.Context, _ *cluster, node *testbed.Node, dice *rand.Rand) error {
			err := node.Freeze()
			pause.For(ctx, brokerSession+within(dice, time.Second, 4*time.Second))
			return errors.Join(err, node.Thaw())
		}},
		{"Restart a broker", func(ctx context.Context, _ *cluster, node *testbed.Node, _ *rand.Rand) error {
			return errors.Join(node.Stop(), node.Restart(ctx))
		}},
	}
}

// awaitInSync waits until every partition has a leader and all its replicas. A second fault before that would take the majority away.
func (c *cluster) awaitInSync(ctx context.Context) error {
	return await(ctx, "the brokers to catch up", c.inSync)
}

// restartDeposed starts a dead broker once the others have taken over from it.
func (c *cluster) restartDeposed(ctx context.Context, node *testbed.Node) error {
	err := await(ctx, "a dead broker's session to end", func() bool {
		metadata, err := c.admin.GetMetadata(nil, true, 1000)
		return err == nil && !slices.ContainsFunc(metadata.Brokers, func(b kafka.BrokerMetadata) bool { return int(b.ID) == node.ID() })
	})
	return errors.Join(err, node.Restart(ctx))
}

func await(ctx context.Context, what string, done func() bool) error {
	for deadline := time.Now().Add(patience); !done(); {
		if time.Now().After(deadline) || !pause.For(ctx, beat) {
			return errors.New("gave up waiting for " + what)
		}
	}
	return nil
}

func (c *cluster) inSync() bool {
	metadata, err := c.admin.GetMetadata(nil, true, 1000)
	if err != nil || len(metadata.Brokers) < brokerCount {
		return false
	}
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			if partition.Leader < 0 || len(partition.Isrs) < brokerCount {
				return false
			}
		}
	}
	return true
}
