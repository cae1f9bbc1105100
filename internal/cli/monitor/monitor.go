// Package monitor serves the metrics and probes of a command that runs as a service.
package monitor

import (
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	runtime "github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/seenlog/seenlog/health"
)

// Serve serves /metrics, /readyz and /healthz on the listener until stop is called, which closes it.
// The metrics are those of the collectors, the Go runtime and the process.
func Serve(listener net.Listener, checks []health.Check, collectors ...prometheus.Collector) (stop func()) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(runtime.NewGoCollector(), runtime.NewProcessCollector(runtime.ProcessCollectorOpts{}))
	registry.MustRegister(collectors...)

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /readyz", health.Readiness(checks...))
	routes.Handle("GET /healthz", health.Liveness(checks...))

	const patience = 30 * time.Second
	server := &http.Server{Handler: routes, ReadTimeout: patience, WriteTimeout: patience}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = server.Serve(listener) // a server that has died shows as failing probes
	}()
	return func() {
		server.Close()
		<-ended
	}
}
