package proxy

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seenlog/seenlog/health"
	"github.com/seenlog/seenlog/idempotency"
)

// These outcomes are the proxy's, beside the middleware's.
const (
	unreachable idempotency.Outcome = "unreachable"
	unknown     idempotency.Outcome = "unknown"
)

// newRequestCounter starts every outcome at 0, so that an alert sees its first rise.
func newRequestCounter() *prometheus.CounterVec {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "seenlog_proxy_requests_total", Help: "Requests that have ended, by what became of them.",
	}, []string{"outcome"})
	for _, outcome := range []idempotency.Outcome{
		idempotency.Passed, idempotency.Stored, idempotency.Released, idempotency.TooLarge, idempotency.Unstored,
		idempotency.Replayed, idempotency.InProgress, idempotency.Conflict, idempotency.Gone, idempotency.Invalid,
		idempotency.Unavailable, unreachable, unknown,
	} {
		requests.WithLabelValues(string(outcome))
	}
	return requests
}

// observe logs neither a header nor the query, as either may hold a credential.
func (p *Proxy) observe(r *http.Request, id string, outcome idempotency.Outcome) {
	switch d := deliveryOf(r); {
	case outcome == idempotency.Aborted:
		outcome = unknown // which the middleware has logged
	case d.err == nil, !d.guarded() && r.Context().Err() != nil: // an unguarded call ends with its client
	case !d.sent():
		outcome = unreachable
		p.outageLog.Warn().Err(d.err).Msg("a request could not be sent to the upstream")
	case !d.guarded():
		p.outageLog.Warn().Err(d.err).Msg("the upstream did not answer an unguarded request")
	default:
		if outcome == idempotency.Stored {
			outcome = unknown
		}
		p.cfg.Logger.Error().Err(d.err).Str("id", id).Str("path", r.URL.EscapedPath()).
			Msg("the upstream did not answer, so the outcome is stored as unknown")
	}
	p.requests.WithLabelValues(string(outcome)).Inc()
}

func (p *Proxy) Collector() prometheus.Collector { return p.requests }

// Check is ready until the drain begins.
func (p *Proxy) Check() health.Check {
	return health.Check{Name: "proxy", Status: func() health.Status {
		if p.draining.Load() {
			return health.Status{State: "draining"}
		}
		return health.Status{State: "serving", Ready: true}
	}}
}
