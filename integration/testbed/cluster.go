package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"
)

const defaultHeapMiB = 512

// Options shape a local cluster. The zero value is one quick-starting broker.
type Options struct {
	// Nodes is the number of brokers, each also a KRaft controller. With three,
	// topics default to three replicas and a minimum ISR of two.
	Nodes int

	// Properties add to or replace every broker's settings.
	Properties map[string]string

	// NodeProperties, if set, gives settings for one node, which apply after Properties.
	NodeProperties func(nodeID int) map[string]string

	// Advertise, if set, is called once for each node before it starts, with the
	// address that it listens on for clients. It returns the address to give
	// clients instead, such as a proxy's. Traffic between brokers stays direct.
	Advertise func(nodeID int, listenAddr string) (string, error)

	// Listeners adds listeners to every node, from name to security protocol
	// (such as "SSL"). See [Node.Listener].
	Listeners map[string]string

	// HeapMiB bounds each broker's heap. The default is 512.
	HeapMiB int

	// FullJIT runs the JVM with its usual compiler and collector, for benchmarks.
	FullJIT bool

	// JVMFlags are passed to java after all others.
	JVMFlags []string
}

// A Cluster is Apache Kafka running on the local JVM, on loopback.
type Cluster struct {
	nodes []*Node
	dir   string
}

// StartCluster returns once every node serves clients. The context bounds only the start.
func StartCluster(ctx context.Context, opts Options) (*Cluster, error) {
	jars, err := KafkaJars(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "seenlog-kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.configure(opts, jars); err != nil {
		return nil, errors.Join(err, c.Close())
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.nodes {
		group.Go(func() error {
			if err := node.format(ctx); err != nil {
				return err
			}
			if err := node.launch(); err != nil {
				return err
			}
			return node.await(ctx, c.nodeIDs()...)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Brokers returns the addresses that clients are given, in node order.
func (c *Cluster) Brokers() []string {
	addrs := make([]string, len(c.nodes))
	for i, node := range c.nodes {
		addrs[i] = node.Addr()
	}
	return addrs
}

// Nodes returns the brokers. A node's index is its Kafka node ID.
func (c *Cluster) Nodes() []*Node { return c.nodes }

// Close kills every node and deletes its data.
func (c *Cluster) Close() error { return errors.Join(c.kill(), os.RemoveAll(c.dir)) }

// CloseInto kills every node, and moves their data and logs to a new folder on the same file system.
func (c *Cluster) CloseInto(dir string) error { return errors.Join(c.kill(), os.Rename(c.dir, dir)) }

func (c *Cluster) kill() (err error) {
	for _, node := range c.nodes {
		err = errors.Join(err, node.Kill())
	}
	return err
}

func (c *Cluster) nodeIDs() []int {
	ids := make([]int, len(c.nodes))
	for i, node := range c.nodes {
		ids[i] = node.id
	}
	return ids
}

// configure picks every node's ports and writes its properties file.
func (c *Cluster) configure(opts Options, jars string) error {
	protocols := map[string]string{clientListener: "PLAINTEXT", internalListener: "PLAINTEXT", controllerListener: "PLAINTEXT"}
	maps.Copy(protocols, opts.Listeners)

	flags := append(jvmFlags(cmp.Or(opts.HeapMiB, defaultHeapMiB), opts.FullJIT),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-cp", filepath.Join(jars, "*"))
	flags = append(flags, opts.JVMFlags...)

	var voters []string
	for id := range max(opts.Nodes, 1) {
		node := &Node{id: id, dir: filepath.Join(c.dir, strconv.Itoa(id)), jvmFlags: flags}
		for name, protocol := range protocols {
			addr, err := FreeAddr()
			if err != nil {
				return err
			}
			l := listener{name: name, protocol: protocol, bind: addr, advertised: addr}
			if name == clientListener && opts.Advertise != nil {
				if l.advertised, err = opts.Advertise(id, addr); err != nil {
					return fmt.Errorf("advertise node %d: %w", id, err)
				}
			}
			node.listeners = append(node.listeners, l)
		}
		voters = append(voters, fmt.Sprintf("%d@%s", id, node.Listener(controllerListener)))
		c.nodes = append(c.nodes, node)
	}

	for _, node := range c.nodes {
		properties := brokerProperties(node.id, filepath.Join(node.dir, "data"), voters, node.listeners)
		maps.Copy(properties, opts.Properties)
		if opts.NodeProperties != nil {
			maps.Copy(properties, opts.NodeProperties(node.id))
		}
		if err := os.Mkdir(node.dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(node.propertiesPath(), formatProperties(properties), 0o600); err != nil {
			return err
		}
	}
	return nil
}
