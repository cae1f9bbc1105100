package proxy

import (
	"errors"
	"net"
	"time"
)

// An impatientListener's connections give up a write that the client does not take in time.
// The server's WriteTimeout would count the upstream's time too, and end long downloads.
type impatientListener struct {
	net.Listener
	timeout time.Duration
}

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn, l.timeout}, nil
}

type impatientConn struct {
	net.Conn
	timeout time.Duration
}

func (c impatientConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

// CloseWrite lets the server's refusal reach a client that is still sending.
func (c impatientConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
