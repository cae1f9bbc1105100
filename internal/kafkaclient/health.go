package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// A name can resolve to several addresses, of which the first may refuse.
	refusedGrace = 2 * time.Second
	// An address that swallows packets gives no error at all.
	silentGrace = 10 * time.Second
	// A connection fault older than this no longer explains a timeout.
	faultMemory = time.Minute
)

// Health remembers why a client's connections fail. librdkafka reports that
// in events and keeps trying, while the calls that wait only time out.
type Health struct {
	redactor redactor
	servers  string

	mu      sync.Mutex
	fault   error
	faultAt time.Time
}

// Note takes an error event from the client.
func (h *Health) Note(event kafka.Error) {
	var fix string
	switch event.Code() {
	case kafka.ErrAuthentication, kafka.ErrSaslAuthenticationFailed:
		fix = "check sasl.mechanism, the user name and the password"
	case kafka.ErrSsl:
		fix = "check ssl.ca.location, the client certificate and that the port speaks TLS"
	case kafka.ErrTransport, kafka.ErrResolve:
		fix = "check the broker addresses and security.protocol"
	default:
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault, h.faultAt = fmt.Errorf("%w; %s", h.redactor.clean(event), fix), time.Now()
}

func (h *Health) recentFault() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.faultAt) > faultMemory {
		return nil
	}
	return h.fault
}

// Explain strips secrets from err, and adds the latest connection fault if err
// is a timeout.
func (h *Health) Explain(err error) error {
	if err == nil {
		return nil
	}
	err = h.redactor.clean(err)
	timedOut := errors.Is(err, context.DeadlineExceeded) ||
		HasCode(err, kafka.ErrTimedOut, kafka.ErrTimedOutQueue, kafka.ErrMsgTimedOut, kafka.ErrTransport)
	if fault := h.recentFault(); timedOut && fault != nil {
		return fmt.Errorf("%w (last connection fault: %w)", err, fault)
	}
	return err
}

// Guard runs a new client's first request, and gives up on it as soon as it is
// plain that the client cannot connect.
func (h *Health) Guard(ctx context.Context, request func(context.Context) error) error {
	guarded, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { cancel(h.awaitHopeless(guarded)) })
	err := request(guarded)
	cause := context.Cause(guarded)
	cancel(nil)
	watcher.Wait()
	if err != nil && cause != nil {
		if ctx.Err() != nil {
			cause = h.Explain(cause)
		}
		return fmt.Errorf("cannot reach Kafka at %q: %w", h.servers, cause)
	}
	return err
}

func (h *Health) awaitHopeless(ctx context.Context) error {
	start := time.Now()
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		fault, waited := h.recentFault(), time.Since(start)
		switch {
		case HasCode(fault, kafka.ErrAuthentication, kafka.ErrSaslAuthenticationFailed, kafka.ErrSsl),
			fault != nil && waited > refusedGrace:
			return fault
		case waited > silentGrace:
			return fmt.Errorf("no answer in %v; check the broker addresses, security.protocol and any firewall", silentGrace)
		}
	}
}

// HasCode reports whether err wraps a Kafka error with one of the codes.
func HasCode(err error, codes ...kafka.ErrorCode) bool {
	cause, ok := errors.AsType[kafka.Error](err)
	return ok && slices.Contains(codes, cause.Code())
}
