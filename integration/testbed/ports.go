package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports lie below the ephemeral range, where an outgoing connection could take that of a node that is down.
const firstPort, portCount = 12000, 20000

// They are taken in turn, since one that looks free may belong to a process that has yet to listen.
// The start is random, so that suites which run together keep apart.
var (
	portStart  = rand.Int64N(portCount)
	portsTaken atomic.Int64
)

// FreeAddr returns an address on loopback for a process to listen on.
func FreeAddr() (string, error) {
	const attempts = 100
	var err error
	for range attempts {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+(portStart+portsTaken.Add(1))%portCount)
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err == nil {
			return addr, l.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}
