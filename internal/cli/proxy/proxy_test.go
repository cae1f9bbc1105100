package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/repository"
)

// guarded are the headers of a request with a key.
const guarded = "Idempotency-Key: secret-key\r\nAuthorization: secret-token\r\n"

// A bed is a proxy between a client that writes raw HTTP and an upstream that counts its calls.
type bed struct {
	*testing.T
	*Proxy
	repo     *repository.Repository
	store    repository.ResultStore
	addr     string
	upstream *httptest.Server
	calls    atomic.Int64
	log      syncBuffer
	stop     func() error
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func newBed(t *testing.T, upstream http.HandlerFunc, changes ...func(*bed, *Config)) *bed {
	t.Helper()
	b := &bed{T: t}
	b.upstream = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.calls.Add(1)
		upstream(w, r)
	}))
	t.Cleanup(b.upstream.Close)
	var err error
	if b.repo, err = repository.NewMemory(repository.Config{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.repo.Close() })
	b.store = b.repo
	cfg := Config{
		Upstream: &url.URL{Scheme: "http", Host: b.upstream.Listener.Addr().String()}, ScopeHeader: "authorization",
		MaxConnections: 100, UpstreamTimeout: expect.Patience, ClientTimeout: expect.Patience, Logger: zerolog.New(&b.log),
	}
	for _, change := range changes {
		change(b, &cfg)
	}
	if b.Proxy, err = New(b.store, cfg); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	b.addr = listener.Addr().String()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- b.Serve(ctx, listener) }()
	b.stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() {
		if err := b.stop(); err != nil || strings.Contains(b.log.String(), "secret") {
			t.Errorf("the proxy ended with %v, and logged: %s", err, &b.log)
		}
	})
	return b
}

func (b *bed) write(text string) net.Conn {
	b.Helper()
	conn, err := net.Dial("tcp", b.addr)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { conn.Close() })
	if _, err := io.WriteString(conn, text); errors.Join(err, conn.SetDeadline(time.Now().Add(expect.Patience))) != nil {
		b.Fatal(err)
	}
	return conn
}

func (b *bed) start(line, headers, body string) net.Conn {
	b.Helper()
	return b.write(fmt.Sprintf("%s HTTP/1.1\r\nHost: api.test\r\nContent-Length: %d\r\n%s\r\n%s", line, len(body), headers, body))
}

// expect reads the final response, and returns its headers.
func (b *bed) expect(conn net.Conn, status int, parts ...string) http.Header {
	b.Helper()
	for reader := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			b.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode == http.StatusContinue {
			continue
		}
		lacks := func(part string) bool { return !strings.Contains(string(body), part) }
		if err != nil || response.StatusCode != status || slices.ContainsFunc(parts, lacks) {
			b.Errorf("got %d, %.300q and %v, want %d with %.300q", response.StatusCode, body, err, status, parts)
		}
		return response.Header
	}
}

func (b *bed) expectCalls(want int64) {
	b.Helper()
	if got := b.calls.Load(); got != want {
		b.Errorf("the upstream was called %d times, want %d", got, want)
	}
}

// awaitOutcome waits until exactly one request has been counted and timed under the outcome.
func (b *bed) awaitOutcome(outcome string) {
	b.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(b.Collector())
	expect.Eventually(b, "the outcome "+outcome, func() bool {
		families, _ := registry.Gather()
		counted, timed := false, false
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if metric.GetLabel()[0].GetValue() == outcome {
					counted = counted || metric.GetCounter().GetValue() == 1
					timed = timed || metric.GetHistogram().GetSampleCount() == 1 && metric.GetHistogram().GetSampleSum() > 0
				}
			}
		}
		return counted && timed
	})
}

func describe(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintln(w, r.Method, r.RequestURI, r.Host, string(body), r.Header)
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestWhatTheUpstreamGets(t *testing.T) {
	b := newBed(t, describe)
	headers := guarded + "Connection: Authorization, Idempotency-Key, Accept-Encoding, Upgrade\r\nUpgrade: websocket\r\n" +
		"Accept-Encoding: gzip\r\nExpect: 100-continue\r\nX-Forwarded-For: client\r\nX-Forwarded-Proto: https\r\n"
	want := "POST /a%2Fb/../c?x=1;y=%zz api.test 5 map[Accept-Encoding:[identity] Authorization:[secret-token] Content-Length:[1] " +
		"Expect:[100-continue] Idempotency-Key:[secret-key] X-Forwarded-For:[client, 127.0.0.1] X-Forwarded-Host:[api.test] X-Forwarded-Proto:[https]]"
	b.expect(b.start("POST /a%2Fb/../c?x=1;y=%zz", headers, "5"), 200, want)
	b.expect(b.start("POST /a%2Fb/../c?x=1;y=%zz", guarded, "5"), 200, want)
	b.expectCalls(1)
	b.expect(b.start("POST /", "Accept-Encoding: gzip\r\n", "5"), 200, "Accept-Encoding:[gzip]")
	b.awaitOutcome("stored")
	b.awaitOutcome("replayed")
	b.awaitOutcome("passed")
}

func TestNothingLeadsToAnotherServer(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another server got %s", r.RequestURI) }))
	defer other.Close()
	host := other.Listener.Addr().String()
	b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			w.Header().Set("Location", other.URL)
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
		describe(w, r)
	}, func(_ *bed, cfg *Config) { cfg.RewriteHost = true })
	b.expect(b.start("POST "+other.URL+"/a", guarded, ""), 200, "POST /a "+b.cfg.Upstream.Host)
	b.expect(b.start("GET "+other.URL, "", ""), 200, "GET / "+b.cfg.Upstream.Host)
	b.expect(b.start("GET //"+host+"/a", "", ""), 200, "/a "+b.cfg.Upstream.Host)
	b.expect(b.write("GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n"), 200, "GET / "+b.cfg.Upstream.Host)
	b.expect(b.start("GET /moved", "", ""), 307, "GET /moved")
	for _, line := range []string{"CONNECT " + host, "CONNECT /", "GET http:" + other.URL, "GET *"} {
		b.expect(b.start(line, "", ""), 400, "target_invalid")
	}
	b.expectCalls(5)
}

func TestOnlyWebSocketsAreUpgraded(t *testing.T) {
	b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			fmt.Fprint(w, "no upgrade")
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
		line, _ := buffered.ReadString('\n')
		fmt.Fprint(conn, "echo ", line)
	})
	b.expect(b.start("GET /", "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n", ""), 200, "no upgrade")
	conn := b.start("GET /", "Connection: Upgrade\r\nUpgrade: websocket\r\n", "")
	b.expect(conn, 101, "")
	fmt.Fprintln(conn, "hello")
	if got, err := bufio.NewReader(conn).ReadString('\n'); got != "echo hello\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

// Without a body, and on a reused connection, net/http would send the request again by itself.
func TestARequestThatMayHaveArrivedIsNeverSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		body     string
		status   int
		upstream http.HandlerFunc
	}{
		"cut, without a body": {"", 502, hangUp},
		"cut, with a body":    {"5", 502, hangUp},
		"cut within the response": {"5", 502, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, "half")
			w.(http.Flusher).Flush()
			hangUp(w, r)
		}},
		"timeout": {"", 504, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					c.upstream(w, r)
				}
			}, func(_ *bed, cfg *Config) {
				cfg.Statuses = Statuses{502: false, 504: false}
				if c.status == 504 {
					cfg.UpstreamTimeout = 2 * time.Second
				}
			})
			b.expect(b.start("GET /warm", "", ""), 200, "")
			b.expect(b.start("POST /pay?secret", guarded, c.body), c.status, "outcome_unknown", `"id":"http:`)
			b.awaitOutcome("unknown")
			b.expect(b.start("POST /pay?secret", guarded, c.body), 502, "outcome_unknown", `"id":"http:`)
			b.expectCalls(2)
			if !strings.Contains(b.log.String(), `"id":"http:`) {
				t.Errorf("the log lacks the ID: %s", &b.log)
			}
		})
	}
}

func TestARequestThatWasNotSentReleasesItsKey(t *testing.T) {
	b := newBed(t, describe)
	var up atomic.Bool
	dial := b.transport.DialContext
	b.transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if !up.Load() {
			return nil, errors.New("connection refused")
		}
		return dial(ctx, network, addr)
	}
	if header := b.expect(b.start("POST /pay?secret", guarded, "5"), 503, "upstream_unreachable"); header.Get("Retry-After") == "" {
		t.Errorf("got %v", header)
	}
	up.Store(true)
	b.expect(b.start("POST /pay?secret", guarded, "5"), 200, "POST /pay")
	b.expectCalls(1)
	b.awaitOutcome("unreachable")
}

// net/http takes either header for leave to send a request again, whatever its method.
func TestTheProxyRepeatsNoUnguardedWrite(t *testing.T) {
	for line, header := range map[string]string{"POST /capture": "X-Idempotency-Key: k\r\n", "DELETE /charge": "X-Idempotency-Key: k\r\n"} {
		b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				hangUp(w, r)
			}
		})
		b.expect(b.start("GET /warm", "", ""), 200, "")
		b.expect(b.start(line, header, ""), 502, "outcome_unknown")
		b.expectCalls(2)
	}
}

// afterFirstDial calls then with the first connection to the upstream, before it is used.
func (b *bed) afterFirstDial(then func(net.Conn)) {
	var first sync.Once
	dial := b.transport.DialContext
	b.transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err == nil {
			first.Do(func() { then(conn) })
		}
		return conn, err
	}
}

func TestAConnectionThatTookNoByteReleasesTheKey(t *testing.T) {
	b := newBed(t, describe)
	b.afterFirstDial(func(conn net.Conn) { _ = conn.SetWriteDeadline(time.Unix(1, 0)) })
	b.expect(b.start("POST /pay", guarded, "5"), 503, "upstream_unreachable")
	b.expect(b.start("POST /pay", guarded, "5"), 200, "POST /pay")
	b.expectCalls(1)
}

// A losingStore ends its work's context, as a lost lease does, when lose is called.
type losingStore struct {
	repository.ResultStore
	lose *atomic.Pointer[context.CancelCauseFunc]
}

func (s losingStore) DoResult(ctx context.Context, id string, opts repository.ResultOptions, fn func(context.Context) ([]byte, error)) ([]byte, bool, error) {
	return s.ResultStore.DoResult(ctx, id, opts, func(ctx context.Context) ([]byte, error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		s.lose.Store(&cancel)
		return fn(ctx)
	})
}

// Another replica may have the key by then. Once the request has left, only its answer can help.
func TestALostLeaseStopsARequestOnlyBeforeItIsSent(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		var lose atomic.Pointer[context.CancelCauseFunc]
		loseLease := func() { (*lose.Load())(repository.ErrLeaseLost) }
		b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
			loseLease()
			describe(w, r)
		}, func(b *bed, cfg *Config) {
			if b.store = (losingStore{b.repo, &lose}); scheme == "https" {
				b.upstream = httptest.NewTLSServer(b.upstream.Config.Handler)
				t.Cleanup(b.upstream.Close)
				cfg.Upstream, _ = ParseUpstream(b.upstream.URL)
			}
		})
		b.transport.TLSClientConfig = b.upstream.Client().Transport.(*http.Transport).TLSClientConfig
		b.afterFirstDial(func(net.Conn) { loseLease() })
		b.expect(b.start("POST /pay", guarded, "5"), 503, "upstream_unreachable")
		b.expect(b.start("POST /pay", guarded, "5"), 200, "POST /pay")
		b.expectCalls(1)
		b.awaitOutcome("unreachable")
		if !strings.Contains(b.log.String(), repository.ErrLeaseLost.Error()) {
			t.Errorf("the log lacks the cause: %s", &b.log)
		}
	}
}

func TestAnUntrustedCertificateSendsNothing(t *testing.T) {
	secured := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") }))
	defer secured.Close()
	b := newBed(t, describe, func(_ *bed, cfg *Config) { cfg.Upstream, _ = ParseUpstream(secured.URL) })
	b.expect(b.start("POST /pay", guarded, "5"), 503, "upstream_unreachable")
}

func TestALargeResponseIsPassedOnOnce(t *testing.T) {
	large := strings.Repeat("<html>", 200_000)
	b := newBed(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, large)
	})
	if header := b.expect(b.start("POST /pay", guarded, ""), 200, large); header["Content-Type"] != nil {
		t.Errorf("the proxy made up %v", header)
	}
	b.awaitOutcome("too_large")
	b.expect(b.start("POST /pay", guarded, ""), 410, "response_gone")
	b.expectCalls(1)
}

func TestTheDrainWaitsForWorkWhoseClientHasGone(t *testing.T) {
	started, proceed := make(chan struct{}), make(chan struct{})
	b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
		close(started)
		<-proceed
		fmt.Fprint(w, "context: ", r.Context().Err())
	})
	conn := b.start("POST /pay", guarded, "")
	<-started
	conn.Close()
	b.expect(b.start("POST /pay", guarded, ""), 409, "in_progress")
	stopped := make(chan error, 1)
	go func() { stopped <- b.stop() }()
	expect.Eventually(t, "readiness to end", func() bool { return !b.Check().Status().Ready })
	select {
	case <-stopped:
		t.Error("the drain ended before the work")
	case <-time.After(50 * time.Millisecond):
		defer func() { <-stopped }()
	}
	close(proceed)
	_ = b.stop() // the bed checks it

	successor := newBed(t, describe, func(next *bed, _ *Config) { next.store = b.repo })
	successor.expect(successor.start("POST /pay", guarded, ""), 200, "context: <nil>")
}

func TestAnEndlessStreamDoesNotHoldTheDrain(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}, func(_ *bed, cfg *Config) { cfg.UpstreamTimeout = time.Second })
	if _, err := b.start("GET /events", "", "").Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	if err := b.stop(); err != nil {
		t.Error(err)
	}
}

func TestSlowClientsAreDropped(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<16); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}, func(_ *bed, cfg *Config) { cfg.ClientTimeout = time.Second })
	head := b.write("POST /pay HTTP/1.1\r\n")
	body := b.write("POST /pay HTTP/1.1\r\nHost: api.test\r\nContent-Length: 5\r\n" + guarded + "\r\n12")
	b.start("GET /never-read", "", "")
	if _, err := io.ReadAll(head); err != nil {
		t.Errorf("a client that sent half a head was kept: %v", err)
	}
	b.expect(body, 408, "body_too_slow")
	b.awaitOutcome("passed")
	b.expectCalls(1)
}

func TestAClientBeyondTheLimitWaitsOnlyForBusyOnes(t *testing.T) {
	started, proceed := make(chan struct{}), make(chan struct{})
	var busy atomic.Bool
	b := newBed(t, func(w http.ResponseWriter, r *http.Request) {
		if busy.Swap(true) {
			t.Errorf("%s came beside another request", r.URL)
		}
		defer busy.Store(false)
		if r.URL.Path == "/slow" {
			close(started)
			<-proceed
		}
		describe(w, r)
	}, func(_ *bed, cfg *Config) { cfg.MaxConnections = 1 })
	b.expect(b.start("GET /then-idle", "", ""), 200, "/then-idle")
	slow := b.start("GET /slow", "", "")
	<-started
	waiting := b.start("GET /waiting", "", "")
	time.AfterFunc(50*time.Millisecond, func() { close(proceed) })
	b.expect(slow, 200, "/slow")
	b.expect(waiting, 200, "/waiting")
}

func TestParseUpstream(t *testing.T) {
	for text, want := range map[string]string{
		"http://127.0.0.1:8000": "http://127.0.0.1:8000", "HTTPS://api.test/": "https://api.test", "http://[::1]:80": "http://[::1]:80",
		"": "", "api.test:80": "", "ftp://api.test": "", "http://:80": "", "http://api.test/v1": "", "http://api.test?secret": "",
		"http://user:secret@api.test": "", "http://user:secret@api.test:x": "",
	} {
		got, err := ParseUpstream(text)
		if err == nil && got.String() != want || err != nil && (want != "" || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}
