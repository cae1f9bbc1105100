package idempotency

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/repository"
)

// Middleware guards handlers. It is safe for concurrent use, and all that it wraps share their keys.
type Middleware struct {
	store  repository.ResultStore
	cfg    Config
	budget *budget
	// outageLog is for what would otherwise be logged for every request of an outage.
	outageLog zerolog.Logger
}

// New returns middleware that keeps responses in a repository, or in a scope of one.
// Faults in cfg wrap [repository.ErrInvalidConfig].
func New(store repository.ResultStore, cfg Config) (*Middleware, error) {
	if store == nil {
		return nil, fmt.Errorf("%w: the store is nil", repository.ErrInvalidConfig)
	}
	cfg = cfg.settled()
	if err := cfg.check(store.MaxResultSize()); err != nil {
		return nil, fmt.Errorf("%w: %w", repository.ErrInvalidConfig, err)
	}
	return &Middleware{
		store: store, cfg: cfg, budget: newBudget(cfg.MaxBuffered),
		outageLog: cfg.Logger.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}),
	}, nil
}

// Wrap returns a handler that runs next once for each key.
//
// next gets a body that has arrived whole, and a request that accepts no compression, so that its
// response suits any retry. That response is held back until it is stored: Flush sends nothing,
// and Hijack is not offered. A panic is logged, and stored as a 500.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !m.guards(r) {
			defer m.cfg.Observe(r, "", Passed)
			next.ServeHTTP(w, r)
			return
		}
		e := exchange{Middleware: m, w: w, r: r, share: share{budget: m.budget}}
		defer e.share.shrinkTo(0)
		outcome := e.serve(next)
		m.cfg.Observe(r, e.id, outcome)
		if e.brokenOff {
			panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
		}
	})
}

// Shutdown answers further guarded requests with 503, and waits for those that are running, whether
// or not their clients are still there. [http.Server.Shutdown] does not wait for those of a closed HTTP/2 connection.
func (m *Middleware) Shutdown(ctx context.Context) error {
	return m.budget.close(ctx)
}

// guards ignores the method's case, as some frameworks do.
func (m *Middleware) guards(r *http.Request) bool {
	unsafe := strings.EqualFold(r.Method, http.MethodPost) || strings.EqualFold(r.Method, http.MethodPatch)
	return unsafe && (m.cfg.RequireKey || len(r.Header[keyHeader]) > 0)
}

// An exchange is one guarded request and its answer.
type exchange struct {
	*Middleware
	w     http.ResponseWriter
	r     *http.Request
	share share

	key, scope, id string
	body           []byte
	// brokenOff says that the client has got the start of a response that has no end.
	brokenOff bool
}

func (e *exchange) serve(next http.Handler) Outcome {
	if refusal := e.identify(); refusal != nil {
		return refusal.send(e.w)
	}
	if outer := runOf(e.r.Context()); outer != nil && outer.id == e.id {
		next.ServeHTTP(e.w, e.r) // it is wrapped twice, and would find its own lease
		return Passed
	}
	if refusal := e.admit(); refusal != nil {
		return refusal.send(e.w)
	}
	var first firstRun
	options := repository.ResultOptions{Digest: digest(e.key, e.scope, e.r, e.body), NoWait: true}
	stored, ran, err := e.store.DoResult(context.WithoutCancel(e.r.Context()), e.id, options, func(ctx context.Context) ([]byte, error) {
		first = e.run(ctx, next)
		if first.outcome == Released {
			return nil, errReleased
		}
		return first.result, nil
	})
	switch {
	case ran:
		return e.answer(first, err)
	case err == nil:
		return e.replay(stored)
	case errors.Is(err, repository.ErrInProgress):
		return inProgress.send(e.w)
	case errors.Is(err, repository.ErrConflict):
		return keyReused.send(e.w)
	case errors.Is(err, repository.ErrResultGone):
		return responseGone.send(e.w)
	}
	return e.fail(err)
}

// identify reads the key and the caller.
func (e *exchange) identify() *refusal {
	keys := e.r.Header[keyHeader]
	if len(keys) == 0 {
		return keyMissing
	}
	key, ok := parseKey(keys)
	if !ok {
		return keyMalformed
	}
	scope, err := e.cfg.Scope(e.r)
	if err != nil {
		return scopeMissing(err)
	}
	e.key, e.scope, e.id = key, scope, storedID(key, scope)
	return nil
}

// admit reads the body, and makes room for the response: once the handler has run, it is too late to refuse.
func (e *exchange) admit() (refusal *refusal) {
	if e.body, refusal = e.share.readBody(e.w, e.r, e.cfg.MaxRequestSize); refusal != nil {
		return refusal
	}
	// The handler would still find a form that was parsed before, but the digest would not cover it.
	if len(e.body) == 0 && (e.r.ContentLength > 0 || len(e.r.PostForm) > 0 || e.r.MultipartForm != nil) {
		e.outageLog.Error().Msg("a request's body was read before the middleware got it; Scope and outer handlers must leave it, or put it back")
		return bodyConsumed
	}
	if !e.share.grow(e.store.MaxResultSize()) {
		return overloaded
	}
	return nil
}

func (e *exchange) replay(stored []byte) Outcome {
	if len(stored) == 0 {
		return responseGone.send(e.w)
	}
	response, err := decodeResponse(stored)
	if err != nil {
		return e.fail(err)
	}
	e.share.shrinkTo(len(e.body) + len(stored))
	response.header.Del(replayedHeader) // a service that knows the header may have said false
	e.w.Header().Set(replayedHeader, "true")
	response.send(e.w)
	return Replayed
}

func (e *exchange) fail(err error) Outcome {
	e.outageLog.Error().Err(err).Str("id", e.id).Msg("a key could not be checked, so its request was refused")
	return unavailable.send(e.w)
}
