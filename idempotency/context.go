package idempotency

import (
	"context"
	"sync/atomic"
)

// Key returns the key, without quotes, under which the middleware is running a
// handler. ok is false for a request that passed through unguarded.
func Key(ctx context.Context) (key string, ok bool) {
	if run := runOf(ctx); run != nil {
		return run.key, true
	}
	return "", false
}

// ReportNotRun says that the handler has certainly done nothing. Its response goes to
// the client, whatever the status, and the key is released. It does nothing for an unguarded request.
func ReportNotRun(ctx context.Context) {
	if run := runOf(ctx); run != nil {
		run.notRun.Store(true)
	}
}

// ReportUnknown says that the handler cannot tell whether the request has had its effect, as when a payment
// provider did not answer. Its response goes to this client only, and retries are treated as after a crash.
// It overrules [ReportNotRun], and returns the ID under which "seenlog unknown" lists the request.
// For an unguarded request it does nothing, and returns "".
func ReportUnknown(ctx context.Context) (id string) {
	run := runOf(ctx)
	if run == nil {
		return ""
	}
	run.unknown.Store(true)
	return run.id
}

// A runContext is a guarded handler's context.
//
// The lease reads the clock when it is asked, since after a pause of the process a handler can
// go on before any timer fires. A context that is merely derived from it would not ask.
type runContext struct {
	context.Context
	lease   context.Context
	key, id string
	// notRun and unknown are what the handler has reported.
	notRun, unknown atomic.Bool
}

type runInContext struct{}

func runOf(ctx context.Context) *runContext {
	run, _ := ctx.Value(runInContext{}).(*runContext)
	return run
}

func (c *runContext) Value(key any) any {
	if key == (runInContext{}) {
		return c
	}
	return c.Context.Value(key)
}

func (c *runContext) Err() error {
	_ = c.lease.Err() // if that ends the lease, it ends c too
	return c.Context.Err()
}

func (c *runContext) Done() <-chan struct{} {
	_ = c.lease.Err() // as in Err
	return c.Context.Done()
}
