package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seenlog/seenlog/metrics"
	"github.com/seenlog/seenlog/repository"
)

func ExampleNewRepositoryCollector() {
	repo, err := repository.NewMemory(repository.Config{})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewRepositoryCollector(repo, prometheus.Labels{"topic": "payments-seen"}))

	if _, err := repo.AddBatch(context.Background(), []string{"a", "b", "a"}); err != nil {
		log.Fatal(err)
	}
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "seenlog_repository_cached_ids" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	repo.Close()
	// Output: seenlog_repository_cached_ids 2
}
