// Package kafkatest starts an embedded, Kafka-compatible broker on loopback,
// for tests and for trying things out.
//
// The broker is franz-go's kfake. It keeps everything in memory, and it is not
// Kafka: it has no replication, and it ignores compaction lag and
// LogAppendTime. Test what depends on those against a real broker.
package kafkatest

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Broker is a running embedded broker.
type Broker struct {
	cluster *kfake.Cluster
	addrs   []string
	closed  atomic.Bool
}

// An Option changes how a broker starts.
type Option func(*options)

type options struct {
	port int
}

// WithPort makes the broker listen on this port of 127.0.0.1. The default, 0,
// picks a free one.
func WithPort(port int) Option {
	return func(o *options) { o.port = port }
}

// Start starts a broker, which the caller must close.
func Start(opts ...Option) (*Broker, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if o.port < 0 || o.port > math.MaxUint16 {
		return nil, fmt.Errorf("start the embedded broker: port %d is not from 0 to %d", o.port, math.MaxUint16)
	}
	// Short sessions let a test see a dead group member replaced within seconds.
	cluster, err := kfake.NewCluster(kfake.Ports(o.port), kfake.GroupMinSessionTimeout(100*time.Millisecond))
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	return &Broker{cluster: cluster, addrs: cluster.ListenAddrs()}, nil
}

// New starts a broker that is closed when the test ends.
func New(tb testing.TB, opts ...Option) *Broker {
	tb.Helper()
	broker, err := Start(opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(broker.Close)
	return broker
}

// Brokers returns the bootstrap addresses.
func (b *Broker) Brokers() []string {
	return slices.Clone(b.addrs)
}

// CreateTopic creates a topic with the broker's default settings.
func (b *Broker) CreateTopic(name string, partitions int) error {
	if partitions < 1 || partitions > math.MaxInt16 {
		return fmt.Errorf("create topic %q: %d partitions is not from 1 to %d", name, partitions, math.MaxInt16)
	}
	if b.closed.Load() {
		return fmt.Errorf("create topic %q: the broker is closed", name)
	}
	if err := b.cluster.CreateTopic(name, int32(partitions), nil); err != nil {
		return fmt.Errorf("create topic %q: %w", name, err)
	}
	return nil
}

// Close stops the broker and drops its data. A second call does nothing.
func (b *Broker) Close() {
	if !b.closed.Swap(true) {
		b.cluster.Close()
	}
}
