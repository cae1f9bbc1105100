package idempotency

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"

	"github.com/seenlog/seenlog/repository"
)

var errReleased = errors.New("the response is not to be stored")

// A firstRun is what came of running the handler.
type firstRun struct {
	*recorder
	outcome Outcome
	// result is the response as it is stored. An empty one stands for a response that was too large.
	result []byte
}

// run is the work under the key's lease. It does not panic, as that would release a key whose work may be done.
func (e *exchange) run(lease context.Context, next http.Handler) (first firstRun) {
	timed, cancel := context.WithTimeout(lease, e.cfg.Timeout)
	defer cancel()
	ctx := &runContext{Context: timed, lease: lease, key: e.key, id: e.id}
	limit := e.store.MaxResultSize()
	first.recorder = newRecorder(ctx, e.w, limit, e.isCredential)
	defer func() {
		if value := recover(); value != nil {
			e.abort(&first, value)
		}
	}()

	r := e.forHandler(ctx)
	next.ServeHTTP(first.recorder, r)
	if whole := first.finish(); !whole {
		e.abort(&first, http.ErrAbortHandler)
		return first
	}
	if !e.cfg.Stores(r, first.status) {
		first.outcome = Released
		return first
	}
	if first.outcome, first.result = Stored, first.encode(); first.spilled || len(first.result) > limit {
		first.outcome, first.result = TooLarge, []byte{}
		e.cfg.Logger.Warn().Str("id", e.id).Int("status", first.status).Int("limit", limit).
			Msg("a response is too large to store, so retries get 410; raise the largest result size")
	}
	return first
}

func (e *exchange) forHandler(ctx context.Context) *http.Request {
	r := e.r.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(e.body))
	r.Header = maps.Clone(r.Header)
	r.Header.Set("Accept-Encoding", "identity")
	r.Header.Del("Expect") // reading the body has met it
	return r
}

// isCredential finds the fields of a response that give out a token, or echo the header by which the caller is known.
func (e *exchange) isCredential(name string, values []string) bool {
	return name == "Authorization" || e.scope != "" && slices.Contains(values, e.scope) && slices.Contains(e.r.Header[name], e.scope)
}

// abort puts a problem in the place of an unfinished response.
func (e *exchange) abort(first *firstRun, cause any) {
	status, log := http.StatusBadGateway, e.cfg.Logger.Error().Str("id", e.id)
	if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
		status, log = http.StatusInternalServerError, log.Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack())
	}
	log.Msg("a response was not finished, so its outcome is stored as unknown")
	first.response, first.private, e.brokenOff = outcomeUnknown(status), nil, first.spilled
	first.outcome, first.result = Aborted, first.encode()
}

// answer sends the first response, stored or not: the work is done, and a client that has its answer does not retry.
func (e *exchange) answer(first firstRun, storeErr error) Outcome {
	switch {
	case storeErr == nil, first.outcome == Released:
	case errors.Is(storeErr, repository.ErrResultTooLarge) && !errors.Is(storeErr, repository.ErrUnknownOutcome):
		first.outcome = TooLarge
		e.cfg.Logger.Warn().Err(storeErr).Str("id", e.id).Int("status", first.status).Msg("a response is too large for the topic, so retries get 410")
	default:
		first.outcome = Unstored
		e.cfg.Logger.Error().Err(storeErr).Str("id", e.id).Int("status", first.status).
			Msg("a response is not stored yet; until it is, a retry on another replica may run again")
	}
	if first.spilled {
		first.copyTrailer(e.w)
		return first.outcome
	}
	e.share.shrinkTo(len(e.body) + len(first.body) + 1) // never nothing, so that Shutdown waits for the answer
	first.copyPrivate()
	first.send(e.w)
	return first.outcome
}
