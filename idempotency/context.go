package idempotency

import "context"

// Key returns the key, without quotes, under which the middleware is running a
// handler. ok is false for a request that passed through unguarded.
func Key(ctx context.Context) (key string, ok bool) {
	if run := runOf(ctx); run != nil {
		return run.key, true
	}
	return "", false
}

// A runContext is a guarded handler's context.
//
// The lease reads the clock when it is asked, since after a pause of the process a handler can
// go on before any timer fires. A context that is merely derived from it would not ask.
type runContext struct {
	context.Context
	lease   context.Context
	key, id string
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
