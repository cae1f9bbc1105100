package main

import (
	"slices"
	"time"
)

// A sample is what one turn measured.
type sample struct {
	value float64
	// p50 and p99 are latencies of a call, or 0 where calls are not timed one by one.
	p50, p99 time.Duration
}

// rateOf sums up a turn in which each call handled the same number of IDs. It sorts latencies.
func rateOf(latencies []time.Duration, idsPerCall int, elapsed time.Duration) sample {
	slices.Sort(latencies)
	return sample{
		value: float64(len(latencies)*idsPerCall) / elapsed.Seconds(),
		p50:   percentile(latencies, 50), p99: percentile(latencies, 99),
	}
}

// percentile is the least value that p percent of the sorted values do not exceed.
func percentile(sorted []time.Duration, p int) time.Duration {
	return sorted[(len(sorted)*p+99)/100-1]
}

// A series is one contender's samples, a sample for each round.
type series struct {
	name    string
	side    side
	unit    unit
	samples []sample
}

func (s *series) sorted(field func(sample) float64) []float64 {
	values := make([]float64, len(s.samples))
	for i, sample := range s.samples {
		values[i] = field(sample)
	}
	slices.Sort(values)
	return values
}

func (s *series) values() []float64 { return s.sorted(func(s sample) float64 { return s.value }) }
func (s *series) median() float64   { return middle(s.values()) }

// spread returns the lowest and the highest round.
func (s *series) spread() (low, high float64) {
	values := s.values()
	return values[0], values[len(values)-1]
}

// latency returns the medians of the rounds' percentiles, in seconds.
func (s *series) latency() (p50, p99 float64) {
	return middle(s.sorted(func(s sample) float64 { return s.p50.Seconds() })),
		middle(s.sorted(func(s sample) float64 { return s.p99.Seconds() }))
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

// A target bounds a figure. The zero target is none.
type target struct {
	bound   float64
	ceiling bool
}

func atLeast(bound float64) target { return target{bound: bound} }
func atMost(bound float64) target  { return target{bound: bound, ceiling: true} }

// A check is a figure, mostly a ratio, beside its target.
type check struct {
	what   string
	value  float64
	unit   unit
	target target
}

func (c check) met() bool {
	if c.target.ceiling {
		return c.value <= c.target.bound
	}
	return c.value >= c.target.bound
}

// A result is all that one row found.
type result struct {
	title  string
	series []*series
	checks []check
}
