package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

// A Node is one broker of a [Cluster]. It is safe for concurrent use.
type Node struct {
	id        int
	dir       string
	listeners []listener
	jvmFlags  []string

	mu  sync.Mutex
	jvm *child // the latest process, which may have ended
}

// ID returns the Kafka node ID, as found in topic metadata.
func (n *Node) ID() int { return n.id }

// Addr returns the address that clients are given.
func (n *Node) Addr() string { return n.Listener(clientListener) }

// Listener returns the address of a listener named in [Options.Listeners], or "".
func (n *Node) Listener(name string) string {
	for _, l := range n.listeners {
		if l.name == name {
			return l.advertised
		}
	}
	return ""
}

// PID returns the process ID of the node's latest JVM.
func (n *Node) PID() int { return n.process().Pid }

// Kill ends the node with SIGKILL, frozen or not, and waits until it is gone.
// Its data stays. Killing a dead node does nothing.
func (n *Node) Kill() error { return n.end(syscall.SIGKILL) }

// Stop shuts the node down cleanly, handing over its leaderships, and waits
// until it is gone. The node must not be frozen.
func (n *Node) Stop() error { return n.end(syscall.SIGTERM) }

// Restart kills the node if it runs, starts it on the same ports and data, and
// returns once it serves clients. That takes a majority of the nodes, so restart
// several dead ones concurrently. Its replicas may still be catching up.
func (n *Node) Restart(ctx context.Context) error {
	if err := n.Kill(); err != nil {
		return err
	}
	if err := n.launch(); err != nil {
		return err
	}
	return n.await(ctx, n.id)
}

// Freeze suspends a running node: connections stay open, and nothing answers.
func (n *Node) Freeze() error { return Freeze(n.process().Process) }

// Thaw resumes a frozen node.
func (n *Node) Thaw() error { return n.process().Signal(syscall.SIGCONT) }

// Log returns the end of what the node has logged: warnings and errors.
func (n *Node) Log() string {
	log, err := os.ReadFile(n.logPath())
	if err != nil {
		return err.Error()
	}
	return tail(log)
}

func (n *Node) propertiesPath() string { return filepath.Join(n.dir, "server.properties") }
func (n *Node) logPath() string        { return filepath.Join(n.dir, "server.log") }

func (n *Node) process() *child {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.jvm
}

func (n *Node) format(ctx context.Context) error {
	args := slices.Concat(n.jvmFlags, formatArgs(n.propertiesPath()))
	if output, err := exec.CommandContext(ctx, "java", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("format node %d (needs Java 17 or newer): %w\n%s", n.id, err, tail(output))
	}
	return nil
}

func (n *Node) launch() error {
	log, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	jvm, err := startChild(log, slices.Concat([]string{"java"}, n.jvmFlags, serveArgs(n.propertiesPath())))
	if err != nil {
		return fmt.Errorf("start node %d: %w", n.id, err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.jvm = jvm
	return nil
}

// await waits until the node answers and counts the given nodes as live.
func (n *Node) await(ctx context.Context, nodeIDs ...int) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-n.process().exited:
			cancel(errors.New("the JVM exited"))
		case <-ctx.Done():
		}
	}()
	if err := awaitBrokers(ctx, n.Listener(internalListener), nodeIDs...); err != nil {
		return fmt.Errorf("node %d: %w\n%s", n.id, err, n.Log())
	}
	return nil
}

func (n *Node) end(signal syscall.Signal) error {
	jvm := n.process()
	if jvm == nil {
		return nil
	}
	if err := jvm.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("end node %d: %w", n.id, err)
	}
	<-jvm.exited
	return nil
}

func formatArgs(propertiesPath string) []string {
	return []string{"kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", propertiesPath}
}

func serveArgs(propertiesPath string) []string {
	return []string{"kafka.Kafka", propertiesPath}
}

func tail(log []byte) string {
	const limit = 8 << 10
	return string(log[max(0, len(log)-limit):])
}
