// Package ask puts questions to the brokers through franz-go, and waits out the answers that mean "not yet".
package ask

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrUnanswered reports an answer that is not whole.
var ErrUnanswered = errors.New("the broker's answer leaves out a partition")

// Until repeats a request, until ctx ends, for as long as the brokers' answer is "not yet".
func Until[T any](ctx context.Context, request func() (T, error)) (T, error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, Multiplier: 1.5, MaxInterval: 200 * time.Millisecond}
	var last error
	answer, err := backoff.Retry(ctx, func() (T, error) {
		answer, err := request()
		if err != nil && !isNotYet(err) {
			return answer, backoff.Permanent(err)
		}
		last = err
		return answer, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && last != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w (the last answer: %s)", err, last.Error())
	}
	return answer, err
}

// isNotYet includes a broker that is down: the others name it as a leader until its session has run out.
func isNotYet(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return true
	}
	// A broker's code decides, since franz-go calls any failure to get a producer ID retryable, a denial too.
	if code, answered := errors.AsType[*kerr.Error](err); answered {
		return code.Retriable || errors.Is(err, kerr.ConcurrentTransactions)
	}
	return kgo.IsRetryableBrokerErr(err)
}
