package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/url"
)

var errNotResent = errors.New("the connection closed before an answer came")

// A delivery follows one request on its way to the upstream. Only the request's goroutine uses it.
type delivery struct {
	// lease is the context that the middleware gave a guarded request, and nil for any other.
	lease context.Context
	// conn is the connection that the request was given, and writesBefore its count at that time.
	conn         *meteredConn
	writesBefore int64
	// err is why the upstream gave no answer.
	err error
}

type deliveryInContext struct{}

func deliveryOf(r *http.Request) *delivery {
	d, _ := r.Context().Value(deliveryInContext{}).(*delivery)
	return d
}

// follow returns a context in which the transport reports to d.
func (d *delivery) follow(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, deliveryInContext{}, d), &httptrace.ClientTrace{GotConn: d.gotConn})
}

func (d *delivery) guarded() bool { return d.lease != nil }

// sent is false only if no byte of the request has left.
func (d *delivery) sent() bool { return d.conn != nil && d.conn.writes.Load() != d.writesBefore }

// gotConn is the last moment before the request is written. Connecting can outlast
// a lease, and then another replica may be sending the same request.
func (d *delivery) gotConn(info httptrace.GotConnInfo) {
	if d.sent() {
		return
	}
	conn := info.Conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	d.conn = conn.(*meteredConn) // as dial made it
	d.writesBefore = d.conn.writes.Load()
	if d.guarded() && d.lease.Err() != nil {
		d.err = context.Cause(d.lease)
		d.conn.Close()
	}
}

// directAndOnce chooses no proxy, whatever the environment says, and stops a second attempt.
//
// When a reused connection breaks, net/http sends a request of any method again if it has an
// Idempotency-Key or an X-Idempotency-Key, trusting the server to notice. The upstream is the one
// server that cannot. No setting turns that off, but this function is asked before each attempt.
func directAndOnce(r *http.Request) (*url.URL, error) {
	d := deliveryOf(r)
	if reads := r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions; !reads && d.sent() {
		return nil, errNotResent
	}
	return nil, d.err
}
