package idempotency

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/repository"
)

// An exchange is one guarded request and its answer.
type exchange struct {
	guard *guard
	w     http.ResponseWriter
	r     *http.Request
	// share is all that the request holds, and arrival its large body until it is admitted.
	share, arrival share
	// detached has the request's values, and does not end when the client hangs up.
	detached context.Context

	who identity
	// body is what has been read of the request's body. If that is more than MaxRequestSize, more may follow.
	body             []byte
	digest, digestV1 []byte

	// brokenOff says that the client has got the start of a response that has no end.
	brokenOff bool
}

func (e *exchange) serve() Outcome {
	cfg := &e.guard.cfg
	if !e.share.grow(requestCharge) {
		return e.refuse(overloaded)
	}
	key, refusal := e.readKey()
	if refusal != nil {
		return e.refuse(refusal)
	}
	if key == "" {
		return e.serveKeyless()
	}
	scope, err := cfg.Scope(e.r)
	if err != nil {
		return e.refuse(scopeMissing(err))
	}
	e.who = identify(cfg, e.r, key, scope)
	if outer := runOf(e.r.Context()); outer != nil && outer.id == e.who.id {
		return e.pass() // it is wrapped twice, and would find its own lease
	}
	if refusal := e.takeDigests(); refusal != nil {
		return e.refuse(refusal)
	}

	// A retry is answered before admission, and sets no room aside for a response, so that retries and new keys do not shut each other out.
	stored, err := e.lookUp(e.who.id, e.digest)
	switch {
	case errors.Is(err, repository.ErrInProgress): // memory may lag behind a release, so it is worth a claim
		if outcome, admitted := e.runOnce(); admitted {
			return outcome
		}
		return e.answerRetry(e.fetch(e.who.id, e.digest))
	case !errors.Is(err, repository.ErrNotSeen):
		return e.answerRetry(stored, err)
	}
	if e.digestV1 != nil {
		switch stored, err := e.lookUp(e.who.idV1, e.digestV1); {
		case err == nil:
			return e.replay(stored)
		case !errors.Is(err, repository.ErrNotSeen):
			return e.refuse(e.refusalFor(err))
		}
	}
	if outcome, admitted := e.runOnce(); admitted {
		return outcome
	}
	return e.refuse(overloaded)
}

// readKey returns an empty key for a request that has none.
func (e *exchange) readKey() (string, *refusal) {
	cfg := &e.guard.cfg
	if cfg.KeyField != "" {
		return e.readKeyField()
	}
	values := e.r.Header[cfg.KeyHeader]
	key, ok := parseKey(values)
	if !ok && len(values) > 0 {
		return "", keyMalformed(cfg)
	}
	if ok && eventid.IsPlaceholder(key) {
		return "", keyIsPlaceholder
	}
	return key, nil
}

func (e *exchange) readKeyField() (key string, refusal *refusal) {
	if refusal := e.readBody(); refusal != nil {
		return "", refusal
	}
	limit := e.guard.cfg.MaxRequestSize
	if e.bodyIsTooLarge() {
		if startsAsJSON(e.body) || isGzip(e.r) {
			return "", bodyTooLarge(limit)
		}
		return "", nil
	}
	e.withContent(func(body content) {
		if body.compressed {
			refusal = bodyTooLarge(limit)
			return
		}
		document := bytes.TrimPrefix(body.bytes, []byte("\ufeff"))
		key, _ = e.guard.keyField.ID(eventid.Record{Value: document}) // every error means that there is no key
	})
	return key, refusal
}

func (e *exchange) readBody() (refusal *refusal) {
	limit := e.guard.cfg.MaxRequestSize
	// A large body is not read only to be refused.
	if size := int(min(e.r.ContentLength, int64(limit))); size > firstRead && !e.guard.bodies.hasRoom(size+e.guard.store.MaxResultSize()) {
		return overloaded
	}
	if e.body, refusal = e.share.readBody(e.r, limit, &e.arrival); refusal != nil {
		return refusal
	}
	// The handler would still find a form that was parsed before, but the digest would not cover it.
	if len(e.body) == 0 && (e.r.ContentLength > 0 || len(e.r.PostForm) > 0 || e.r.MultipartForm != nil) {
		e.guard.outageLog.Error().Msg("a request's body was read before the middleware got it; Scope and outer handlers must leave it, or put it back")
		return bodyConsumed
	}
	return nil
}

func (e *exchange) bodyIsTooLarge() bool { return len(e.body) > e.guard.cfg.MaxRequestSize }

// takeDigests reads the body, unless the key was in it. A webhook's body is not compared, so it may be of any size.
func (e *exchange) takeDigests() *refusal {
	cfg := &e.guard.cfg
	if !cfg.Webhook && e.r.ContentLength > int64(cfg.MaxRequestSize) {
		return bodyTooLarge(cfg.MaxRequestSize)
	}
	if cfg.KeyField == "" {
		if refusal := e.readBody(); refusal != nil {
			return refusal
		}
	}
	if cfg.Webhook {
		return nil
	}
	if e.bodyIsTooLarge() {
		return bodyTooLarge(cfg.MaxRequestSize)
	}
	e.withContent(func(body content) { e.digest = digest(e.who.key, e.who.scope, e.r, body) })
	if cfg.KeyField == "" {
		e.digestV1 = digestV1(e.who.key, e.who.scope, e.r, e.body)
	}
	return nil
}

func (e *exchange) withContent(parse func(content)) {
	if len(e.body) > smallBody || isGzip(e.r) {
		e.guard.parsing.Lock()
		defer e.guard.parsing.Unlock()
	}
	parse(contentOf(e.r, e.body, e.guard.cfg.MaxRequestSize))
}

// restoredBody gives what has been read of the body, and then what has not.
func (e *exchange) restoredBody() io.ReadCloser {
	if e.bodyIsTooLarge() {
		return io.NopCloser(io.MultiReader(bytes.NewReader(e.body), e.r.Body))
	}
	return io.NopCloser(bytes.NewReader(e.body))
}

// pass runs the handler unguarded.
func (e *exchange) pass() Outcome {
	e.arrival.shrinkTo(0)
	r := e.r
	if e.body != nil {
		r = r.WithContext(r.Context())
		r.Body = e.restoredBody()
	}
	e.guard.next.ServeHTTP(e.w, r)
	return Passed
}

// dropBody gives the body's room back, once it is known that the handler will not need it.
func (e *exchange) dropBody() {
	e.body = nil
	e.arrival.shrinkTo(0)
	e.share.shrinkTo(requestCharge)
}

// refuse answers in the handler's place.
func (e *exchange) refuse(r *refusal) Outcome {
	e.dropBody()
	answer := responseOf(r.Problem)
	e.guard.cors.apply(e.r, e.w.Header(), answer.header)
	answer.send(e.w)
	return r.outcome
}
