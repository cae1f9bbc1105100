package main

import (
	"bytes"
	_ "embed"
	"html/template"
)

//go:embed chart.svg.tmpl
var chartTemplate string

// Lengths in pixels. The template holds those that do not depend on the figures.
const (
	barSpace   = 20
	titleSpace = 34
	longestBar = 380
)

type panel struct {
	Title string
	Y     int
	Bars  []bar
}

type bar struct {
	Name, Figure      string
	Ours              bool
	Y                 int
	Median, Low, High int
}

// chart draws each row that sets seenlog beside something else, on a scale of its own.
func chart(results []result) ([]byte, error) {
	var panels []panel
	height := 0
	for _, r := range results {
		if len(r.comparisons) == 0 {
			continue
		}
		p := newPanel(r, height+titleSpace)
		panels, height = append(panels, p), p.Y+barSpace*len(p.Bars)
	}
	svg, err := template.New("chart").Parse(chartTemplate)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = svg.Execute(&file, map[string]any{"Panels": panels, "Height": height + titleSpace + barSpace/2})
	return file.Bytes(), err
}

func newPanel(r result, y int) panel {
	p := panel{Title: r.title + " (longer is better)", Y: y}
	if r.series[0].unit == seconds {
		p.Title = r.title + " (shorter is better)"
	}
	var top float64
	for _, s := range r.series {
		_, high := s.spread()
		top = max(top, high)
	}
	pixels := func(value float64) int { return max(1, int(longestBar*value/top)) }
	for i, s := range r.series {
		low, high := s.spread()
		p.Bars = append(p.Bars, bar{
			Name: s.name, Figure: s.unit.format(s.median()), Ours: s.side == ours, Y: barSpace * (i + 1),
			Median: pixels(s.median()), Low: pixels(low), High: pixels(high),
		})
	}
	return p
}
