//go:build integration

package chaos

import (
	"encoding/binary"
	"errors"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/integration/testbed"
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
	// blind is deaf to the replies to fetches alone.
	blind
)

// network is a TCP proxy in front of each broker. It knows just enough of
// Kafka's framing to tell clients apart by their client.id, and writes from reads.
type network struct {
	mu        sync.Mutex
	changed   *sync.Cond
	listeners []net.Listener
	// harms are by client, and harmed has those whose harm has met some traffic.
	harms  map[string]harm
	harmed map[string]bool
}

func newNetwork() *network {
	n := &network{harms: map[string]harm{}, harmed: map[string]bool{}}
	n.changed = sync.NewCond(&n.mu)
	return n
}

// proxy starts a proxy for a broker, and returns its address.
func (n *network) proxy(_ int, broker string) (string, error) {
	listener, err := testbed.StartProxy(broker, n.connected)
	if err != nil {
		return "", err
	}
	n.listeners = append(n.listeners, listener)
	return listener.Addr().String(), nil
}

func (n *network) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.harms)
	n.changed.Broadcast()
	for _, listener := range n.listeners {
		listener.Close()
	}
}

// set replaces a client's harm.
func (n *network) set(client string, h harm) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.harms[client], n.harmed[client] = h, false
	n.changed.Broadcast()
}

// hit reports whether a client's harm has met a request or a reply.
func (n *network) hit(client string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.harmed[client]
}

// admit waits out a stall, and reports whether a request or its reply may pass.
// If not, it returns once the connection is to end.
func (n *network) admit(r request, reply bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := n.harms[r.client]
	if !h.meets(r, reply) {
		return true
	}
	n.harmed[r.client] = true
	for h != refused && h != unacknowledged && n.harms[r.client] == h {
		n.changed.Wait()
	}
	return h == stalled
}

func (h harm) meets(r request, reply bool) bool {
	switch h {
	case deaf:
		return reply
	case unacknowledged:
		return reply && r.key == kmsg.Produce
	case blind:
		return reply && r.key == kmsg.Fetch
	}
	return h != unharmed
}

// request is what the proxy reads of a request's header.
type request struct {
	client string
	key    kmsg.Key
}

func (n *network) connected() (admitRequest, admitReply testbed.Admit) {
	// A broker answers each request, in order.
	var unanswered struct {
		sync.Mutex
		requests []request
	}
	admitRequest = func(frame []byte) bool {
		r, err := parseRequest(frame)
		unanswered.Lock()
		unanswered.requests = append(unanswered.requests, r)
		unanswered.Unlock()
		return err == nil && n.admit(r, false)
	}
	admitReply = func([]byte) bool {
		unanswered.Lock()
		r := unanswered.requests[0]
		unanswered.requests = unanswered.requests[1:]
		unanswered.Unlock()
		return n.admit(r, true)
	}
	return admitRequest, admitReply
}

func parseRequest(frame []byte) (request, error) {
	var header struct {
		APIKey, Version int16
		Correlation     int32
		ClientLength    uint16
	}
	used, err := binary.Decode(frame, binary.BigEndian, &header)
	if err != nil || used+int(header.ClientLength) > len(frame) {
		return request{}, errors.New("not a Kafka request with a client ID")
	}
	return request{string(frame[used:][:header.ClientLength]), kmsg.Key(header.APIKey)}, nil
}
