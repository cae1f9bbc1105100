package main

import (
	"context"
	"errors"
	"time"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/repository"
)

func (w *worker) openOnce(ctx context.Context, _ int) (load.Sample, error) {
	cfg := w.config()
	cfg.Topic = w.Source
	began := time.Now()
	repo, err := repository.Open(ctx, cfg)
	if err != nil {
		return load.Sample{}, err
	}
	s := load.Sample{Value: time.Since(began).Seconds()}
	if w.Work == load.Replay {
		s.Value = float64(w.Count) / s.Value
	}
	return s, errors.Join(load.ExpectWindow(ctx, repo.Contains, w.Count, w.Capacity), repo.Close())
}
