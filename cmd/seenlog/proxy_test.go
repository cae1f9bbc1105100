package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

func TestProxyRefusesBadFlagsBeforeItConnects(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	addr := taken.Addr().String()
	for flags, message := range map[string]string{
		"":                                     "give either --scope-header",
		"--scope-header=":                      "give either --scope-header",
		"--scope-header A --no-scope-header":   "give either --scope-header",
		"--scope-header Authorization:":        "the name of a header",
		"--scope-header host":                  "other than Host",
		"--no-scope-header --upstream=" + addr: "--upstream: give a URL",
		"--no-scope-header --upstream=http://" + addr + "/v1":                                "only the scheme and the host",
		"--no-scope-header --release-status 429,200":                                         "--release-status",
		"--no-scope-header --store-status 6xx":                                               "--store-status",
		"--no-scope-header --release-status 5xx --release-status 409 --store-status 500-599": "both released and stored",
		"--webhook":                                   "--key-header NAME",
		"--no-scope-header --key-optional":            "goes with --webhook",
		"--webhook --key-header X-Id:":                "the name of a header",
		"--webhook --key-header X-Id --key-field id":  "can't be used together",
		"--webhook --key-field id --store-status 503": "stores only a 2xx",
		"--no-scope-header --upstream-timeout 0":      "above zero",
		"--no-scope-header --max-response-kib 961":    "--max-response-kib",
		"--no-scope-header --max-connections 0":       "--max-connections",
		"--no-scope-header --cache-mib 0":             "--cache-mib",
		"--no-scope-header --buffer-mib 1":            "at least one request",
		"--no-scope-header --capacity 0":              "--capacity",
		"--no-scope-header --listen=":                 "--listen",
		"--no-scope-header --listen " + addr:          "--listen: ",
		"--no-scope-header --monitor " + addr:         "--monitor: ",
	} {
		args := strings.Fields("proxy -t seen -b " + addr + " " + flags)
		if !strings.Contains(flags, "--listen") {
			args = append(args, "--listen=127.0.0.1:0")
		}
		if !strings.Contains(flags, "--upstream=") {
			args = append(args, "--upstream=http://"+addr)
		}
		seenlog(t, args...).expectFailure(t, exitUsage, message)
	}
}

func TestProxysDefaultsFitHalfAGibibyte(t *testing.T) {
	t.Parallel()
	var line commands
	parser, err := newParser(&line)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := parser.Parse(strings.Fields("proxy -t seen --listen :0 --upstream http://127.0.0.1:1")); err != nil {
		t.Fatal(err)
	}
	if bound := line.Proxy.sizes(cachedKeys, true).Bound(); bound > 512<<20 {
		t.Errorf("the bound is %d MiB", bound>>20)
	}
}

func TestWebhooksAreRememberedForAMonthByDefault(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]float64{"": 24, "--webhook": 744, "--webhook --ttl 24h": 24} {
		var line commands
		parser, err := newParser(&line)
		expect.NoError(t, err)
		parsed, err := parser.Parse(strings.Fields("proxy -t seen --listen :0 --upstream http://127.0.0.1:1 " + flags))
		expect.NoError(t, err)
		if got := line.Proxy.ttl(parsed); got.Hours() != want {
			t.Errorf("with %q the TTL is %v, want %v hours", flags, got, want)
		}
	}
}

func TestAStopWithAnUnstoredResponseExitsWith3(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		broker.Close()
		w.WriteHeader(http.StatusCreated)
	}))
	defer service.Close()
	ctx, stop := context.WithCancelCause(t.Context())
	defer stop(nil)
	notes, stderr := io.Pipe()
	code := make(chan int, 1)
	go func() {
		defer stderr.Close()
		args := "proxy -t seen --capacity 100 --timeout 5s --no-scope-header --listen 127.0.0.1:0 -b " + broker.Brokers()[0] + " --upstream " + service.URL
		code <- run(ctx, strings.Fields(args), newConsole(nil, io.Discard, stderr))
	}()

	var said strings.Builder
	for lines := bufio.NewScanner(notes); lines.Scan(); {
		said.WriteString(lines.Text() + "\n")
		if started := regexp.MustCompile(`proxying (\S+) to`).FindStringSubmatch(lines.Text()); started != nil {
			go func() {
				defer stop(signalError{syscall.SIGTERM})
				request, _ := http.NewRequestWithContext(ctx, http.MethodPost, started[1], nil)
				request.Header.Set("Idempotency-Key", "k")
				if response, err := service.Client().Do(request); err == nil {
					response.Body.Close()
				}
			}()
		}
	}
	result{code: <-code, stderr: said.String()}.expectFailure(t, exitFailed, "responses that Kafka did not take: 1")
}

func TestUnknownListsAndFreesWithinAScope(t *testing.T) {
	t.Parallel()
	brokers := kafkatest.New(t).Brokers()
	repo, err := repository.Open(t.Context(), repository.Config{Brokers: brokers, Topic: "seen", LeaseTerm: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer repo.Close()
	shop, err := repo.Scope("shop")
	if err != nil {
		t.Fatal(err)
	}
	for id, outcome := range map[string]error{"lost": errors.New("no answer"), "paid": nil} {
		options := repository.ResultOptions{AtMostOnce: true, Note: "POST /\x1b[2J"}
		if _, ran, err := shop.DoResult(t.Context(), id, options, func(context.Context) ([]byte, error) { return []byte("201"), outcome }); !ran {
			t.Fatal(err)
		}
	}
	unknown := func(args string) result {
		return seenlog(t, strings.Fields("unknown -t seen --capacity 100 -b "+brokers[0]+" "+args)...)
	}
	unknown("lost").expectFailure(t, exitUsage, "give --free and the IDs")
	unknown("--free").expectFailure(t, exitUsage, "give --free and the IDs")
	unknown("").expect(t, exitOK, "")
	unknown("--scope shop").expectPart(t, exitOK, "Z\t\"POST /\\x1b[2J\"\n")
	unknown("--scope shop --json").expectPart(t, exitOK, `{"id":"lost","note":"POST /\u001b[2J","started":"2`)
	unknown("--scope shop --free lost paid lost").expect(t, exitNo, "freed\tlost\nkept\tpaid\n")
	unknown("--scope shop --json --free lost").expect(t, exitNo, `{"freed":false,"id":"lost"}`+"\n")
	seenlog(t, "contains", "-t", "seen", "-b", brokers[0], "--scope", "shop", "lost", "paid").expect(t, exitNo, "absent\tlost\nseen\tpaid\n")
}
