//go:build cgo

package relay

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/metrics"
	"github.com/seenlog/seenlog/repository"
)

// Monitor serves /metrics and /readyz on the listener until stop is called, which closes it.
func Monitor(listener net.Listener, repo metrics.Repository, member metrics.Consumer) (stop func()) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewRepositoryCollector(repo, nil), metrics.NewConsumerCollector(member, nil),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		ids, group := repo.Stats().State, member.Stats().State
		if ids != repository.StateLive || group != consumer.StateRunning {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintf(w, "repository %s, consumer %s\n", ids, group)
	})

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
