package load

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestRateAndPercentiles(t *testing.T) {
	for _, c := range []struct {
		calls    int
		p50, p99 time.Duration
	}{{1, 1, 1}, {2, 1, 2}, {3, 2, 3}, {100, 50, 99}, {101, 51, 100}, {1000, 500, 990}} {
		var latencies []time.Duration
		for latency := c.calls; latency > 0; latency-- {
			latencies = append(latencies, time.Duration(latency))
		}
		want := Sample{Value: float64(c.calls) * 5, P50: c.p50, P99: c.p99}
		if got := Rate(latencies, 10, 2*time.Second); got != want {
			t.Errorf("%d calls: got %+v, want %+v", c.calls, got, want)
		}
	}
}

func TestWrongAnswersFailATurn(t *testing.T) {
	seen := map[string]bool{}
	honest := func(_ context.Context, id string) (bool, error) {
		first := !seen[id]
		seen[id] = true
		return first, uuid.Validate(id)
	}
	if _, err := (Callers{1, 10}).Drive(time.Millisecond, OneByOne(honest))(t.Context(), 1); err != nil {
		t.Errorf("right answers: %v", err)
	}
	for _, answer := range []bool{true, false} {
		always := OneByOne(func(context.Context, string) (bool, error) { return answer, nil })
		if _, err := (Callers{2, 10}).Drive(time.Millisecond, always)(t.Context(), 1); err == nil {
			t.Errorf("always answering %v went unnoticed", answer)
		}
	}
}
