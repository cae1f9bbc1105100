package main

import (
	"slices"

	"github.com/seenlog/seenlog/bench/load"
)

// A series is one contender's samples, a sample for each round.
type series struct {
	name    string
	side    side
	unit    unit
	samples []load.Sample
}

func (s *series) sorted(field func(load.Sample) float64) []float64 {
	values := make([]float64, len(s.samples))
	for i, sample := range s.samples {
		values[i] = field(sample)
	}
	slices.Sort(values)
	return values
}

func (s *series) values() []float64 { return s.sorted(func(s load.Sample) float64 { return s.Value }) }
func (s *series) median() float64   { return middle(s.values()) }

// spread returns the lowest and the highest round.
func (s *series) spread() (low, high float64) {
	values := s.values()
	return values[0], values[len(values)-1]
}

// latency returns the medians of the rounds' percentiles, in seconds.
func (s *series) latency() (p50, p99 float64) {
	return middle(s.sorted(func(s load.Sample) float64 { return s.P50.Seconds() })),
		middle(s.sorted(func(s load.Sample) float64 { return s.P99.Seconds() }))
}

func middle(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// highest returns the series with the highest median, or nil if all are nil.
func highest(all []*series) (best *series) {
	for _, s := range all {
		if s != nil && (best == nil || s.median() > best.median()) {
			best = s
		}
	}
	return best
}

// A comparison says how many times as fast as another contender seenlog was, on each of its drivers.
type comparison struct {
	against *series
	ours    [drivers]*series
}

// speedUp is the ratio of the medians, turned so that more is faster.
func speedUp(ours, against *series) float64 {
	if ours.unit == seconds {
		return against.median() / ours.median()
	}
	return ours.median() / against.median()
}

// A result is all that one row found.
type result struct {
	title       string
	series      []*series
	comparisons []comparison
}
