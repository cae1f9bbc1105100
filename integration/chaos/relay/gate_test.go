//go:build integration

package relay

import (
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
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
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	g.t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go g.forward(client, broker)
		}
	}()
	return listener.Addr().String(), nil
}

func (g *gate) forward(client net.Conn, address string) {
	defer client.Close()
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, broker)
	}()
	for head := make([]byte, 6); ; { // a request's length, and its key
		if _, err := io.ReadFull(client, head); err != nil {
			return
		}
		if kmsg.Key(binary.BigEndian.Uint16(head[4:])) == kmsg.EndTxn {
			if held := g.next.Swap(nil); held != nil {
				held.arrived.Store(true)
				<-held.release
			}
		}
		if _, err := broker.Write(head); err != nil {
			return
		}
		if _, err := io.CopyN(broker, client, int64(binary.BigEndian.Uint32(head))-2); err != nil {
			return
		}
	}
}
