package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/seenlog/seenlog/idempotency"
	"github.com/seenlog/seenlog/internal/problem"
)

// ServeHTTP refuses what only a forward proxy would take, and hands the rest to the middleware.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d := &delivery{began: time.Now()}
	if strings.EqualFold(r.Method, http.MethodConnect) || r.URL.Opaque != "" || r.URL.Path != "" && r.URL.Path[0] != '/' {
		p.metrics.record(idempotency.Invalid, d.began)
		problem.Problem{Status: http.StatusBadRequest, Code: "target_invalid", Detail: "the request's target must be a path"}.Send(w)
		return
	}
	p.guarded.ServeHTTP(w, r.WithContext(d.follow(r.Context())))
}

// forward is the handler within the middleware.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) {
	_, guarded := idempotency.Key(r.Context())
	if guarded {
		deliveryOf(r).lease = r.Context()
		// Once the request has left, not even a lost lease ends the call: hanging up would undo nothing, and lose the answer.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), p.cfg.UpstreamTimeout)
		defer cancel()
		r = r.WithContext(ctx)
	}
	// Any other protocol, such as the h2c that Java's client asks for, would carry requests past the middleware.
	if guarded || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		r.Header.Del("Upgrade")
	}
	deliveryOf(r).answer = w.Header()
	p.reverse.ServeHTTP(w, r)
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.SetURL(p.cfg.Upstream)
	if !p.cfg.RewriteHost {
		r.Out.Host = r.In.Host // a redirect that named the upstream would lead the client round the proxy
	}
	r.Out.URL.RawQuery = r.In.URL.RawQuery // also the parts that Go cannot parse

	// The upstream hears what a load balancer before the proxy said, as it would without the proxy.
	r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	r.SetXForwarded()
	// A client can have any header dropped by naming it in Connection. It must not be stored as one caller and served as another.
	for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto", "Idempotency-Key", "Accept-Encoding", p.cfg.KeyHeader, p.cfg.ScopeHeader} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
	d := deliveryOf(r.In)
	if !d.guarded() {
		return
	}
	d.hasBody = r.Out.Body != nil
	if d.hasBody {
		r.Out.Body = r.In.Body // unwrapped, it is known to be in memory, and leaves in one packet with the headers
	}
	d.handshake, d.route = p.handshakes.choose(r.In, d.hasBody, d.began)
	if d.handshake != noHandshake {
		d.holdBody(r.Out)
	}
}

// answered sees the head of the upstream's response before the client does.
func (p *Proxy) answered(response *http.Response) error {
	d := deliveryOf(response.Request)
	d.answer["Content-Type"] = nil // none is guessed if the upstream gives none
	if !d.guarded() {
		return nil
	}
	e := exchange{d.route, d.handshake, d.continued.Load(), d.bodyTaken.Load(), response.Header.Get("Server"), response.StatusCode}
	if p.handshakes.learn(e, time.Now()) {
		p.outageLog.Warn().Stringer("for", doubtTime).
			Msg("the upstream answered without a 100 Continue, so a request that it drops counts as unknown")
	}
	if e.status == http.StatusExpectationFailed && e.handshake != noHandshake { // the expectation was the proxy's, not the client's
		d.turnedAway = true
		return errExpectationFailed
	}
	return nil
}

// explain answers in the place of an upstream that did not.
func (p *Proxy) explain(w http.ResponseWriter, r *http.Request, err error) {
	d := deliveryOf(r)
	d.err = cmp.Or(d.err, err)
	if !d.mayHaveRun() {
		idempotency.ReportNotRun(r.Context())
		problem.Problem{
			Status: http.StatusServiceUnavailable, Code: "upstream_unreachable", Transient: true,
			Detail: "the service could not be reached, or did not take the request; try again",
		}.Send(w)
		return
	}
	id := idempotency.ReportUnknown(r.Context())
	answer := problem.Problem{
		Status: http.StatusBadGateway, Code: problem.OutcomeUnknown, ID: id,
		Detail: "the service gave no answer, and may have carried out the request",
	}
	if d.guarded() && !p.cfg.repeatsUnknown() {
		answer.Detail += "; it will not be sent again under this key"
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		answer.Status = http.StatusGatewayTimeout
	}
	answer.Send(w)
}

// preflight forwards the middleware's own question about a page's origin.
func (p *Proxy) preflight(w http.ResponseWriter, r *http.Request) {
	p.forward(w, r.WithContext(new(delivery).follow(r.Context())))
}

// copyBuffers spares ReverseProxy a new buffer for each response.
type copyBuffers struct{ pool sync.Pool }

// copyBuffer is small, since every connection may hold one.
type copyBuffer = [8 << 10]byte

func (b *copyBuffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

func (b *copyBuffers) Put(buffer []byte) { b.pool.Put((*copyBuffer)(buffer)) }
