package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	// A request that is sent just as the upstream closes an idle connection has an unknown outcome.
	// So the proxy closes first: common servers wait 2 s or more.
	upstreamIdleTimeout = time.Second
	maxIdleConnections  = 1024
	maxHeaderBytes      = 64 << 10
)

var errNotResent = errors.New("the connection closed before an answer came")

// ParseUpstream takes a scheme and a host, and nothing else. Its errors do not repeat the text, which may hold a password.
func ParseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("give a URL such as http://127.0.0.1:8000")
	case u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return nil, fmt.Errorf("give only the scheme and the host, as in %s://%s: requests keep their own path and credentials", u.Scheme, u.Host)
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

// A delivery follows one request on its way to the upstream.
type delivery struct {
	// connected is set before the first byte is written. Until then, the request was certainly not sent.
	connected atomic.Bool
	// once forbids a second attempt.
	once bool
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
	return httptrace.WithClientTrace(context.WithValue(ctx, deliveryInContext{}, d), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { d.connected.Store(true) },
	})
}

// newTransport speaks only HTTP/1.1, since HTTP/2 has retries of its own.
func newTransport(timeout time.Duration) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Proxy:                  directAndOnce,
		Protocols:              &protocols,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  timeout,
		ExpectContinueTimeout:  time.Second,
		IdleConnTimeout:        upstreamIdleTimeout,
		MaxIdleConnsPerHost:    maxIdleConnections,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
	}
}

// directAndOnce chooses no proxy, whatever the environment says, and stops a second attempt.
//
// When a reused connection breaks, net/http sends a request with an Idempotency-Key again, trusting
// the server to notice. The upstream is the one server that cannot. No setting turns that off, but
// this function is asked before each attempt.
func directAndOnce(r *http.Request) (*url.URL, error) {
	if d := deliveryOf(r); d.once && d.connected.Load() {
		return nil, errNotResent
	}
	return nil, nil
}
