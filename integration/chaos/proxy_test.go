//go:build integration

package chaos

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
)

// harm is what the network does to one client's traffic.
type harm int

const (
	unharmed harm = iota
	// stalled holds traffic in both directions, and delivers it late.
	stalled
	// refused ends each connection that carries anything.
	refused
	// deaf delivers requests and drops every reply.
	deaf
	// unacknowledged ends a connection in place of the reply to a write.
	unacknowledged
)

// network is a TCP proxy in front of each broker. It knows just enough of
// Kafka's framing to tell clients apart by their client.id, and writes from reads.
type network struct {
	mu        sync.Mutex
	changed   *sync.Cond
	listeners []net.Listener
	victim    string
	harm      harm
	harmed    bool
}

func newNetwork() *network {
	n := &network{}
	n.changed = sync.NewCond(&n.mu)
	return n
}

// proxy starts a proxy for a broker, and returns its address.
func (n *network) proxy(_ int, broker string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	n.listeners = append(n.listeners, listener)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go n.serve(client, broker)
		}
	}()
	return listener.Addr().String(), nil
}

func (n *network) close() {
	n.set("", unharmed)
	for _, listener := range n.listeners {
		listener.Close()
	}
}

// set replaces the harm.
func (n *network) set(victim string, h harm) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.victim, n.harm, n.harmed = victim, h, false
	n.changed.Broadcast()
}

// hit reports whether the current harm has met a request or a reply.
func (n *network) hit() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.harmed
}

// admit waits out a stall, and reports whether a frame may pass. If not, it
// returns once the connection is to end.
func (n *network) admit(client string, reply, write bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := n.harm
	if client != n.victim || h == unharmed || h == deaf && !reply || h == unacknowledged && (!reply || !write) {
		return true
	}
	n.harmed = true
	for (h == stalled || h == deaf) && n.harm == h {
		n.changed.Wait()
	}
	return h == stalled
}

// request is what the proxy reads of a request's header.
type request struct {
	client string
	write  bool
}

func (n *network) serve(client net.Conn, brokerAddr string) {
	defer client.Close()
	broker, err := net.Dial("tcp", brokerAddr)
	if err != nil {
		return
	}
	defer broker.Close()

	// A broker answers each request, in order.
	var unanswered struct {
		sync.Mutex
		requests []request
	}
	go func() {
		defer broker.Close()
		relay(client, broker, func(frame []byte) bool {
			r, err := parseRequest(frame)
			unanswered.Lock()
			unanswered.requests = append(unanswered.requests, r)
			unanswered.Unlock()
			return err == nil && n.admit(r.client, false, r.write)
		})
	}()
	relay(broker, client, func([]byte) bool {
		unanswered.Lock()
		r := unanswered.requests[0]
		unanswered.requests = unanswered.requests[1:]
		unanswered.Unlock()
		return n.admit(r.client, true, r.write)
	})
}

const sizePrefix = 4

// relay copies frames until one may not pass, or either side fails.
func relay(from io.Reader, to io.Writer, admit func(frame []byte) bool) {
	source := bufio.NewReaderSize(from, 64<<10)
	var frame []byte
	for {
		prefix, err := source.Peek(sizePrefix)
		if err != nil {
			return
		}
		size := sizePrefix + int(binary.BigEndian.Uint32(prefix))
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(source, frame); err != nil || !admit(frame[sizePrefix:]) {
			return
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

func parseRequest(frame []byte) (request, error) {
	const produce = 0
	var header struct {
		APIKey, Version int16
		Correlation     int32
		ClientLength    uint16
	}
	used, err := binary.Decode(frame, binary.BigEndian, &header)
	if err != nil || used+int(header.ClientLength) > len(frame) {
		return request{}, errors.New("not a Kafka request with a client ID")
	}
	return request{string(frame[used:][:header.ClientLength]), header.APIKey == produce}, nil
}
