package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/seenlog/seenlog/internal/cli/scan"
	"github.com/seenlog/seenlog/internal/cli/scan/tally"
	"github.com/seenlog/seenlog/relay"
)

// barWidth is that of the histogram's longest bar.
const barWidth = 36

// scanPage writes a scan's report for a person.
type scanPage struct {
	scan.Report
	text strings.Builder
}

func scanText(from []string, report scan.Report) string {
	p := &scanPage{Report: report}
	p.printf("%s: %s in %s", printable(strings.Join(from, ", ")), groupedCount(p.Records, "record"), count(len(p.Streams), "partition"))
	if !p.Earliest.IsZero() {
		p.printf(", over %s up to %s", roughly(p.Span()), p.Latest.Format(time.RFC3339))
	}
	p.printf("\n")
	if p.Records > 0 {
		p.counts()
		p.lateness()
		p.examples()
		p.sizing()
		p.sample()
	}
	return p.text.String()
}

func (p *scanPage) printf(format string, args ...any) { fmt.Fprintf(&p.text, format, args...) }

// about marks a figure that comes from a sample.
func about(oneIn int64, figure string) string {
	if oneIn > 1 {
		return "~" + figure
	}
	return figure
}

func percent(part, whole int64) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	if part > 0 && share < 0.1 {
		return "<0.1 %"
	}
	return fmt.Sprintf("%.1f %%", share)
}

func (p *scanPage) counts() {
	p.printf("\n")
	row := func(name string, oneIn, n, whole int64, of string) {
		p.printf("  %-26s%*s  %7s of %s\n", name, len(grouped(p.Records))+1, about(oneIn, grouped(n)), percent(n, whole), of)
	}
	row("Distinct IDs", p.IDsOneIn, p.IDs, p.Records, "records")
	row("Duplicates", p.IDsOneIn, p.Duplicates, p.Records, "records")
	row("  in another partition", p.DuplicatesOneIn, p.Crossing, p.Duplicates, "duplicates")
	row("Without an ID", 1, p.WithoutID, p.Records, "records")
	row("IDs whose payloads differ", p.IDsOneIn, p.Differing, p.IDs, "IDs")
	if p.WithoutID == p.Records {
		p.printf("\nNo record has an ID, so a relay would drop none. Check --id-header or --id-field; by default the ID is the header event_id.\n")
	}
}

func (p *scanPage) lateness() {
	if len(p.Histogram) == 0 {
		return
	}
	most := roughly(p.Most)
	if p.IDsOneIn > 1 {
		most += " or more"
	}
	p.printf("\nHow late the duplicates come: median %s, p99 %s, most %s\n\n",
		about(p.DuplicatesOneIn, roughly(p.Median)), about(p.DuplicatesOneIn, roughly(p.P99)), most)
	buckets := p.Histogram
	for len(buckets) > 1 && buckets[len(buckets)-1].Count == 0 {
		buckets = buckets[:len(buckets)-1]
	}
	tallest := max(slices.MaxFunc(buckets, func(a, b tally.Bucket) int { return cmp.Compare(a.Count, b.Count) }).Count, 1)
	for _, bucket := range buckets {
		label := "under " + roughly(bucket.Below)
		if bucket.Below == 0 {
			label = roughly(bucket.From) + " or more"
		}
		p.printf("  %-12s  %-*s  %*s  %7s\n", label, barWidth, bar(bucket.Count, tallest),
			len(grouped(tallest))+1, about(p.DuplicatesOneIn, grouped(bucket.Count)), percent(bucket.Count, p.Duplicates))
	}
}

// bar is drawn in eighths of a cell, and shows even the least count.
func bar(n, tallest int64) string {
	eighths := int((8*barWidth*n + tallest - 1) / tallest)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

func (p *scanPage) examples() {
	if len(p.Examples) == 0 {
		return
	}
	p.printf("\nA relay keeps only the first payload of an ID. If these are different events, choose another ID:\n\n")
	table := tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	for _, example := range p.Examples {
		fmt.Fprintf(table, "  %s\t%v and %v\n", printable(example.ID), scanPosition(p.Report, example.One), scanPosition(p.Report, example.Other))
	}
	_ = table.Flush() // a builder takes every write
}

func (p *scanPage) sizing() {
	switch ttl := p.TTL(); {
	case p.IDs == 0:
		return
	case p.Duplicates == 0:
		p.printf("\nWith no duplicate to go by, keep the relay's default TTL of %s.\n", roughly(relay.DefaultTTL))
	case ttl == 0:
		p.printf("\nThe duplicates have no timestamps to go by, so keep the relay's default TTL of %s.\n", roughly(relay.DefaultTTL))
	case ttl > relay.DefaultTTL:
		p.printf("\nGive the relay --ttl %.0fh, which is at least twice as long as any of these was late.\n", ttl.Hours())
	case ttl == relay.DefaultTTL:
		p.printf("\nThe relay's default TTL of %s is at least twice as long as any of these was late.\n", roughly(ttl))
	default:
		p.printf("\n--ttl %.0fh is at least twice as long as any of these was late. The default, %s, also covers a later replay.\n",
			ttl.Hours(), roughly(relay.DefaultTTL))
	}
	if p.Most > p.Span()/2 {
		p.printf("The records span only %s, so duplicates may come later than they can show.\n", roughly(p.Span()))
	}
	sizes := sizings(p.Report)
	if len(sizes) == 0 {
		p.printf("The records span less than a second, which gives no rate to size a relay by.\n")
		return
	}
	p.printf("At this mean rate of %s, a relay needs:\n\n", about(p.IDsOneIn, rate(p.IDs, p.Span())))
	table := tabwriter.NewWriter(&p.text, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "TTL\tIDs held\tmemory\tdisk\tin Kafka\t\n")
	for _, size := range sizes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t\n",
			roughly(size.TTL), about(p.IDsOneIn, grouped(size.IDs)), roughBytes(size.Memory), roughBytes(size.Disk), roughBytes(size.Topic))
	}
	_ = table.Flush() // a builder takes every write
	p.printf("\nReplicas divide the IDs, and each standby holds them again. Leave 4 GB more disk for merges.\n")
}

func rate(ids int64, span time.Duration) string {
	perSecond := float64(ids) / span.Seconds()
	if perSecond >= 10 {
		return grouped(int64(math.Round(perSecond))) + " new IDs a second"
	}
	return grouped(int64(math.Round(perSecond*day.Seconds()))) + " new IDs a day"
}

func (p *scanPage) sample() {
	switch {
	case p.IDsOneIn > 1:
		p.printf("\nTo bound its memory, the scan kept 1 ID in %d, each with all of its copies. Figures with ~ are estimates,\n"+
			"as are the sizes, and a rare later duplicate may have been missed. For exact ones, read less with --since.\n", p.IDsOneIn)
	case p.DuplicatesOneIn > 1:
		p.printf("\nTo bound its memory, the scan timed 1 duplicate in %d. Figures with ~ are estimates.\n", p.DuplicatesOneIn)
	}
}

// roughBytes returns a size in its largest decimal unit, such as "1.9 GB".
func roughBytes(n int64) string {
	size, units := float64(n), []string{"B", "kB", "MB", "GB", "TB", "PB"}
	for size >= 999.5 && len(units) > 1 {
		size, units = size/1000, units[1:]
	}
	if size < 10 && n >= 1000 {
		return fmt.Sprintf("%.1f %s", size, units[0])
	}
	return fmt.Sprintf("%.0f %s", size, units[0])
}
