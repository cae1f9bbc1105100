package idempotency

import (
	"fmt"
	"net/http"

	"github.com/seenlog/seenlog/internal/problem"
)

// Outcome says what became of a request.
type Outcome string

// The handler ran.
const (
	// Passed means that the request was not guarded: it had no key or another method, or an outer Wrap holds its key.
	Passed Outcome = "passed"
	// Stored means that retries get this response.
	Stored Outcome = "stored"
	// Released means that the request was not carried out, as [Config.Stores] or [ReportNotRun] said, so a retry runs the handler again.
	Released Outcome = "released"
	// TooLarge means that the response could not be stored, so retries get 410.
	TooLarge Outcome = "too_large"
	// Unstored means that Kafka has not taken the response yet. The repository keeps trying.
	Unstored Outcome = "unstored"
	// Aborted means that the outcome is unknown: the handler panicked, broke off its response, failed after
	// its context had ended, or called [ReportUnknown]. Retries are told so, or run with [Config.RepeatUnknown].
	Aborted Outcome = "aborted"
)

// The handler did not run.
const (
	// Replayed means that the request got the stored response.
	Replayed Outcome = "replayed"
	// InProgress is a 409: the key's first request is still running.
	InProgress Outcome = "in_progress"
	// Conflict is a 422: the key belongs to another request, or to another caller.
	Conflict Outcome = "conflict"
	// Unknown is a 502: the key's first request may have had its effect, and left no response.
	Unknown Outcome = "unknown"
	// Gone is a 410: the key's request has run, and its response is not to be had.
	Gone Outcome = "gone"
	// Invalid is a 400, 408 or 413, for the key, the scope or the body, or a 500 for a body that an outer handler has read.
	Invalid Outcome = "invalid"
	// Unavailable is a 503: the repository failed, the memory for bodies is used up,
	// Kafka takes responses too slowly, or the middleware is shut down.
	Unavailable Outcome = "unavailable"
)

// A refusal is an answer that is given without running the handler.
type refusal struct {
	problem.Problem
	outcome Outcome
}

func refuse(outcome Outcome, status int, code, detail string) *refusal {
	transient := outcome == InProgress || outcome == Unavailable
	return &refusal{problem.Problem{Status: status, Code: code, Detail: detail, Transient: transient}, outcome}
}

var (
	bodyUnreadable = refuse(Invalid, http.StatusBadRequest, "body_unreadable", "the body is cut short or badly framed")
	bodyTooSlow    = refuse(Invalid, http.StatusRequestTimeout, "body_too_slow", "the body did not arrive in time")
	bodyConsumed   = refuse(Invalid, http.StatusInternalServerError, "body_consumed", "the server read the body before it checked the key, and did not run the request")
	// Taken for a key, it would make all of a caller's requests retries of its first.
	keyIsPlaceholder = refuse(Invalid, http.StatusBadRequest, "key_malformed", "the key is a placeholder such as null or undefined; give each request a key of its own")
	inProgress       = refuse(InProgress, http.StatusConflict, "in_progress", "a request with this key is still running; try again")
	keyReused        = refuse(Conflict, http.StatusUnprocessableEntity, "key_reused", "this key was used with another method, path, query or body")
	callerChanged    = refuse(Conflict, http.StatusUnprocessableEntity, "caller_changed",
		"a request with this key has run under other credentials, and only they get its response; do not send it again under a new key")
	responseGone = refuse(Gone, http.StatusGone, "response_gone", "a request with this key has run, but its response was not kept; it will not run again")
	overloaded   = refuse(Unavailable, http.StatusServiceUnavailable, "overloaded", "the server is full or stopping, and did not run the request; try again")
	storeFull    = refuse(Unavailable, http.StatusServiceUnavailable, "store_full", "the server can remember no more keys just now, and did not run the request; try again")
	unavailable  = refuse(Unavailable, http.StatusServiceUnavailable, "store_unavailable", "the key could not be checked, so the request was not run; try again")
)

func keyMissing(cfg *Config) *refusal {
	detail := fmt.Sprintf("this request needs a key in the header %s", cfg.KeyHeader)
	if cfg.KeyField != "" {
		detail = fmt.Sprintf("this request needs a JSON body with one key in the field %s", cfg.KeyField)
	}
	return refuse(Invalid, http.StatusBadRequest, "key_missing", detail)
}

func keyMalformed(cfg *Config) *refusal {
	return refuse(Invalid, http.StatusBadRequest, "key_malformed",
		fmt.Sprintf("give one %s of 1 to %d printable ASCII characters, bare or in quotes", cfg.KeyHeader, maxKeyLength))
}

func scopeMissing(err error) *refusal {
	return refuse(Invalid, http.StatusBadRequest, "scope_missing", err.Error())
}

func bodyTooLarge(limit int) *refusal {
	return refuse(Invalid, http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("the body may have at most %d bytes", limit))
}

// outcomeUnknown names the ID, with which an operator can look into the request and free its key.
func outcomeUnknown(status int, id string, runsAgain bool) *refusal {
	detail := "a request with this key ended without a whole response, and may have had its effect; it will not run again under this key"
	if runsAgain {
		detail = "the request ended without a whole response, and may have had its effect; a retry runs it again"
	}
	r := refuse(Unknown, status, problem.OutcomeUnknown, detail)
	r.ID = id
	return r
}
