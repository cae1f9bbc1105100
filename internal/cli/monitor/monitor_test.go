package monitor

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seenlog/seenlog/health"
)

func TestServesUntilStopped(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	starting := health.Check{Name: "relay", Status: func() health.Status { return health.Status{State: "starting"} }}
	stop := Serve(listener, []health.Check{starting}, prometheus.NewGauge(prometheus.GaugeOpts{Name: "own"}))
	for _, route := range []struct {
		path   string
		status int
		part   string
	}{{"/readyz", 503, "relay starting\n"}, {"/healthz", 200, "relay starting\n"}, {"/metrics", 200, "\nown 0\n"}, {"/metrics", 200, "go_goroutines"}} {
		response, err := http.Get("http://" + listener.Addr().String() + route.path)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != route.status || !strings.Contains(string(body), route.part) {
			t.Errorf("%+v: got %d, %.200q", route, response.StatusCode, body)
		}
	}
	stop()
	if _, err := listener.Accept(); err == nil {
		t.Error("the listener is still open")
	}
}
