//go:build integration

package relay

import (
	"encoding/binary"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/integration/testbed"
)

// A gate stands between the clients and the brokers, and can hold back a commit.
type gate struct {
	t    *testing.T
	next atomic.Pointer[heldCommit]
}

type heldCommit struct {
	arrived atomic.Bool
	release chan struct{}
}

// hold stops the next EndTxn request.
func (g *gate) hold() *heldCommit {
	held := &heldCommit{release: make(chan struct{})}
	g.next.Store(held)
	return held
}

// advertise is for [testbed.Options].
func (g *gate) advertise(_ int, broker string) (string, error) {
	listener, err := testbed.StartProxy(broker, func() (request, reply testbed.Admit) {
		return g.admit, func([]byte) bool { return true }
	})
	if err != nil {
		return "", err
	}
	g.t.Cleanup(func() { listener.Close() })
	return listener.Addr().String(), nil
}

func (g *gate) admit(request []byte) bool {
	if kmsg.Key(binary.BigEndian.Uint16(request)) == kmsg.EndTxn {
		if held := g.next.Swap(nil); held != nil {
			held.arrived.Store(true)
			<-held.release
		}
	}
	return true
}
