package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

func seriesOf(name string, u unit, values ...float64) *series {
	s := &series{name: name, unit: u}
	for _, value := range values {
		s.samples = append(s.samples, sample{value: value})
	}
	return s
}

func TestRateAndPercentiles(t *testing.T) {
	for _, c := range []struct {
		calls    int
		p50, p99 time.Duration
	}{{1, 1, 1}, {2, 1, 2}, {3, 2, 3}, {100, 50, 99}, {101, 51, 100}, {1000, 500, 990}} {
		var latencies []time.Duration
		for latency := c.calls; latency > 0; latency-- {
			latencies = append(latencies, time.Duration(latency))
		}
		want := sample{float64(c.calls) * 5, c.p50, c.p99}
		if got := rateOf(latencies, 10, 2*time.Second); got != want {
			t.Errorf("%d calls: got %+v, want %+v", c.calls, got, want)
		}
	}
}

func TestMedianAndSpread(t *testing.T) {
	odd, even := seriesOf("odd", times, 9, 1, 100, 3, 5), seriesOf("even", times, 8, 2, 4, 90)
	if odd.median() != 5 || even.median() != 6 {
		t.Errorf("the medians are %v and %v, want 5 and 6", odd.median(), even.median())
	}
	if low, high := odd.spread(); low != 1 || high != 100 {
		t.Errorf("the spread is %v to %v, want 1 to 100", low, high)
	}
	if best := highest([]*series{nil, odd, even}); best != even {
		t.Errorf("the highest is %v, want the higher median and not the best round", best)
	}
}

func TestUnits(t *testing.T) {
	for want, got := range map[string]string{
		"1,230,000 IDs/s": idsPerSecond.format(1_234_567), "0.696 ×": times.format(0.6961), "1.5 MiB": mebibytes.format(3 << 19),
		"12.3 s": seconds.format(12.34), "250 ms": seconds.format(0.25), "31.7 µs": seconds.format(31.7e-6), "52 ns": seconds.format(52e-9),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestReportJudgesBothKindsOfTarget(t *testing.T) {
	a, b := seriesOf("a", idsPerSecond, 270, 300, 360), seriesOf("b", idsPerSecond, 100)
	b.side = rival
	tr := trial{result: result{title: "Work & more", series: []*series{a, b}}}
	for _, goal := range []target{atLeast(3), atLeast(3.01), atMost(3), atMost(2.99), {}} {
		tr.compare(a, b, goal)
	}
	tr.compare(a, nil, atLeast(1))

	report := markdown("", []result{tr.result})
	for _, want := range []string{`|Work & more|a ÷ b|3 ×|at least 3 ×|yes|
||a ÷ b|3 ×|at least 3.01 ×|**no**|
||a ÷ b|3 ×|at most 3 ×|yes|
||a ÷ b|3 ×|at most 2.99 ×|**no**|
||a ÷ b|3 ×|||

`, "|Work & more|a|300 IDs/s|-10% to +20%|||\n||b|100 IDs/s||||\n"} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks\n%s\nin\n%s", want, report)
		}
	}
	svg, err := chart([]result{tr.result})
	for _, want := range []string{"Work &amp; more", `width="316"`, `width="105"`, `x1="285" x2="380"`} {
		if err != nil || !strings.Contains(string(svg), want) {
			t.Errorf("the chart lacks %s (error: %v):\n%s", want, err, svg)
		}
	}
}

func TestContendersRotateAndTheWarmUpIsNotCounted(t *testing.T) {
	var order string
	taking := func(name string) contender {
		return contender{name, ours, ready(func(_ context.Context, round int) (sample, error) {
			order += name
			return sample{value: float64(round)}, nil
		})}
	}
	tr := trial{rig: &rig{options: options{rounds: 2}}}
	all, err := tr.alternate(t.Context(), times, taking("a"), taking("b"), taking("c"))
	if err != nil {
		t.Fatal(err)
	}
	if order != "abc"+"bca"+"cab" || !slices.Equal(all[1].values(), []float64{1, 2}) {
		t.Errorf("the turns went %s, and b counted rounds %v", order, all[1].values())
	}
}

func TestWrongAnswersFailATurn(t *testing.T) {
	seen := map[string]bool{}
	honest := func(_ context.Context, id string) (bool, error) {
		first := !seen[id]
		seen[id] = true
		return first, uuid.Validate(id)
	}
	if _, err := (load{1, 10}).drive(time.Millisecond, oneByOne(honest))(t.Context(), 1); err != nil {
		t.Errorf("right answers: %v", err)
	}
	for _, answer := range []bool{true, false} {
		always := oneByOne(func(context.Context, string) (bool, error) { return answer, nil })
		if _, err := (load{2, 10}).drive(time.Millisecond, always)(t.Context(), 1); err == nil {
			t.Errorf("always answering %v went unnoticed", answer)
		}
	}
}
