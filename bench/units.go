package main

import (
	"strconv"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// A unit says how a figure is written.
type unit string

const (
	idsPerSecond     unit = " IDs/s"
	eventsPerSecond  unit = " events/s"
	seconds          unit = " s"
	mebibytes        unit = " MiB" // of a figure in bytes
	bytesPerID       unit = " bytes an ID"
	recordsPerSecond unit = " records/s"
	threads          unit = " threads"
	percentOfCore    unit = "% of a core"
	ofTheLimit       unit = " of the limit"
	times            unit = " ×"
)

// format gives three significant digits, which is more than most runs can repeat.
func (u unit) format(value float64) string {
	switch {
	case u == mebibytes:
		value /= 1 << 20
	case u != seconds || value >= 1:
	case value >= 1e-3:
		value, u = value*1e3, " ms"
	case value >= 1e-6:
		value, u = value*1e6, " µs"
	default:
		value, u = value*1e9, " ns"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // what FormatFloat writes always parses
	return grouped(rounded) + string(u)
}

func grouped[N int | float64](n N) string {
	return message.NewPrinter(language.English).Sprint(number.Decimal(n, number.MaxFractionDigits(6)))
}
