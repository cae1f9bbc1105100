package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seenlog/seenlog/bench/load"
)

const (
	// replayedKeys is how many keys the replays are drawn from.
	replayedKeys = 5000
	payment      = `{"amount":1999,"currency":"eur","source":"tok_4242424242424242","description":"Order 1234567, two items"}`
)

// charges is the upstream. It answers at once, with 512 bytes that start with the request's key.
type charges struct {
	*httptest.Server
	calls atomic.Int64
}

func chargeFor(key string) string {
	return `{"key":"` + key + `","rest":"` + strings.Repeat("x", 512-load.IDLength-20) + `"}`
}

func startCharges() *charges {
	c := &charges{}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.calls.Add(1)
		_, _ = io.Copy(io.Discard, r.Body) // a proxy that has gone fails its client
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, chargeFor(r.Header.Get("Idempotency-Key")))
	}))
	return c
}

// payers are the clients of one proxy.
type payers struct {
	service *charges
	addr    string
	guarded bool
}

func (l proxyLoad) drive(ctx context.Context, length time.Duration, p payers) (load.Turn, error) {
	if !l.replays {
		return func(ctx context.Context, round int) (load.Sample, error) {
			s, err := p.pay(ctx, l.clients, false, func(n int64, since time.Duration) (int64, bool) {
				return load.FirstID(round) + n, n < int64(l.clients) || since < length
			})
			if err == nil {
				_, err = p.pay(ctx, 1, true, func(n int64, _ time.Duration) (int64, bool) { return load.FirstID(round), n == 0 })
			}
			return s, err
		}, nil
	}
	_, err := p.pay(ctx, 64, false, func(n int64, _ time.Duration) (int64, bool) { return n, n < replayedKeys })
	return func(ctx context.Context, _ int) (load.Sample, error) {
		return p.pay(ctx, l.clients, true, func(n int64, since time.Duration) (int64, bool) {
			return rand.N[int64](replayedKeys), n == 0 || since < length
		})
	}, err
}

// pay has each client send one request after another, for as long as next gives the number of a key.
// It checks every answer, and how many requests reached the service.
func (p payers) pay(ctx context.Context, clients int, repeats bool, next func(n int64, since time.Duration) (key int64, more bool)) (load.Sample, error) {
	conns := make([]net.Conn, clients)
	for i := range conns {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.addr)
		if err != nil {
			return load.Sample{}, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	replayed, calledBefore := repeats && p.guarded, p.service.calls.Load()
	var (
		taken     atomic.Int64
		all       errgroup.Group
		latencies = make([][]time.Duration, clients)
		began     = time.Now()
	)
	for i, conn := range conns {
		all.Go(func() error {
			for reader := bufio.NewReader(conn); ; {
				sent := time.Since(began)
				key, more := next(taken.Add(1)-1, sent)
				if !more {
					return nil
				}
				if err := payOnce(conn, reader, string(load.AppendID(nil, key)), replayed); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(began)-sent)
			}
		})
	}
	if err := all.Wait(); err != nil {
		return load.Sample{}, err
	}
	elapsed, answered := time.Since(began), slices.Concat(latencies...)
	if calls := p.service.calls.Load() - calledBefore; replayed && calls != 0 || !replayed && calls != int64(len(answered)) {
		return load.Sample{}, fmt.Errorf("wrong answer: %d of %d requests reached the service", calls, len(answered))
	}
	return load.Rate(answered, 1, elapsed), nil
}

// payOnce writes HTTP itself. An http.Client would take much of the CPU, and so bring all ratios nearer to 1.
func payOnce(conn net.Conn, reader *bufio.Reader, key string, replayed bool) error {
	_ = conn.SetDeadline(time.Now().Add(load.Patience)) // a closed connection fails the write
	const request = "POST /v1/charges HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer bench\r\nContent-Type: application/json\r\n" +
		"Idempotency-Key: %s\r\nContent-Length: %d\r\n\r\n%s"
	if _, err := fmt.Fprintf(conn, request, key, len(payment), payment); err != nil {
		return err
	}
	response, err := http.ReadResponse(reader, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if marked := response.Header.Get("Idempotent-Replayed") != ""; err == nil && (response.StatusCode != http.StatusCreated || marked != replayed || string(body) != chargeFor(key)) {
		err = fmt.Errorf("wrong answer for key %s: %s, replayed: %v, %.200s", key, response.Status, marked, body)
	}
	return err
}
