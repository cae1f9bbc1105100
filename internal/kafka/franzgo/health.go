package franzgo

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/kafka"
)

const (
	// A broker that refuses may be about to start.
	refusedGrace = 2 * time.Second
	// An address that swallows packets gives no error at all.
	silentGrace = 10 * time.Second
	// Once a broker has answered, the addresses are right, and requests need time to get past one that is frozen.
	reachedGrace = 30 * time.Second
	// A connection fault older than this no longer explains a timeout.
	faultMemory = time.Minute
)

// health remembers why the connections of a conn's clients fail.
type health struct {
	seeds   []string
	tokens  *tokens
	last    atomic.Pointer[fault]
	reached atomic.Bool
	noted   chan *fault // for Guard; a fault that finds it full comes again
}

type fault struct {
	address string
	err     error // with its likely fix
	at      time.Time
	// final means that the broker was reached, and that trying again will not help.
	final bool
}

func newHealth(seeds []string, tokens *tokens) *health {
	return &health{seeds: seeds, tokens: tokens, noted: make(chan *fault, len(seeds))}
}

// OnBrokerConnect is kgo's hook. Its error covers dialling, TLS and SASL.
func (h *health) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		h.reached.Store(true)
	} else if !isAny(err, context.Canceled, kgo.ErrClientClosed) {
		address := net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port))
		h.note(address, fmt.Errorf("%s: %w", address, err))
	}
}

// failed takes the error of a request that got no answer.
func (h *health) failed(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A broker that wants a login takes the connection, and hangs up at the first request.
	if _, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err); hungUp {
		h.note("", err)
	}
	return classify(h.tokens.redact(err))
}

func (h *health) note(address string, err error) {
	_, noToken := errors.AsType[tokenError](err)
	fix, final := "check the broker addresses, and whether the port wants TLS or SASL (security.protocol)", false
	switch {
	case noToken:
		fix = "check the OAuth token source"
	case isRefusedLogin(err):
		h.tokens.discard()
		fix, final = "check the SASL mechanism, and the user name and password or the token", true
	case isRefusedTLS(err):
		fix, final = "check the trusted authorities (ssl.ca.location), the client certificate and that the port speaks TLS", true
	}
	f := &fault{address, fmt.Errorf("%w; %s", h.tokens.redact(err), fix), time.Now(), final}
	h.last.Store(f)
	select {
	case h.noted <- f:
	default:
	}
}

func isRefusedTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return untrusted || notTLS || strings.Contains(err.Error(), "remote error: tls:") // an alert has no exported type
}

func (h *health) RecentFault() error {
	if last := h.last.Load(); last != nil && time.Since(last.at) < faultMemory {
		return last.err
	}
	return nil
}

func (h *health) Explain(err error) error {
	if fault := h.RecentFault(); fault != nil && kafka.IsTimeout(err) && !errors.Is(err, fault) {
		err = fmt.Errorf("%w (last connection fault: %w)", err, fault)
	}
	return h.tokens.redact(err)
}

func (h *health) Guard(ctx context.Context, request func(context.Context) error) error {
	guarded, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(h.awaitHopeless(guarded)) }()
	err := request(guarded)
	if cause := context.Cause(guarded); err != nil && cause != nil {
		return fmt.Errorf("cannot reach Kafka at %q: %w", strings.Join(h.seeds, ","), h.Explain(cause))
	}
	return err
}

// awaitHopeless gives each seed its turn: one that is down says nothing of the others.
func (h *health) awaitHopeless(ctx context.Context) error {
	began, grace, silent := time.Now(), silentGrace, time.After(silentGrace)
	failed := map[string]bool{}
	for {
		select {
		case <-ctx.Done():
			return nil
		case f := <-h.noted:
			failed[f.address] = true
			if f.final || time.Since(began) > refusedGrace && len(failed) >= len(h.seeds) {
				return f.err
			}
		case <-silent:
			if grace < reachedGrace && h.reached.Load() {
				grace, silent = reachedGrace, time.After(reachedGrace-silentGrace)
				continue
			}
			return cmp.Or(h.RecentFault(), fmt.Errorf("no answer in %v; check the broker addresses, TLS (security.protocol) and any firewall", grace))
		}
	}
}
