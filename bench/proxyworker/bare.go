package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
)

// bare is httputil.ReverseProxy as a careful user sets it up: it keeps its connections, and reuses its buffers.
type bare struct{ upstream *url.URL }

func (b bare) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(b.upstream)
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	}}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type (
	buffer  = [32 << 10]byte
	buffers struct{ pool sync.Pool }
)

func (b *buffers) Get() []byte     { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
