package main

import (
	"context"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/internal/cli/scan"
	"github.com/seenlog/seenlog/internal/cli/scan/tally"
	"github.com/seenlog/seenlog/internal/cli/topicread"
	"github.com/seenlog/seenlog/relay"
)

type scanCmd struct {
	From  []string `required:"" sep:"none" placeholder:"TOPIC" help:"The topic to read; repeatable, and all share one window of IDs."`
	Since string   `placeholder:"TIME|DURATION" help:"Where to start, such as 48h or 2026-01-31T09:00:00Z; by default, at the first record."`
	JSON  bool     `help:"Print one JSON object."`
	idFlags
	connectionFlags
}

func (*scanCmd) Help() string {
	return `Reports the share of duplicates, how late they come, and the TTL, memory and disk that a relay would need. It reads committed records, joins no group and writes nothing. It needs about 500 MB of memory for a large topic: past a million IDs it goes on with a sample of them, and marks the figures that are then estimates.

Examples:

	seenlog scan -b localhost:9092 --from orders
	seenlog scan -b localhost:9092 --from east --from west --id-field order.id --since 48h --json`
}

func (c *scanCmd) Run(ctx context.Context, con *console, parsed *kong.Context) (err error) {
	if err := checkSources(c.From); err != nil {
		return err
	}
	cfg := scan.Config{From: c.From}
	if cfg.ID, err = c.idRule(con, parsed); err != nil {
		return err
	}
	if c.Since != "" {
		if cfg.Since, err = parseSince(c.Since, time.Now()); err != nil {
			return err
		}
	}
	var report scan.Report
	err = c.readTopics(con, func(reader *topicread.Reader) (err error) {
		cfg.Reader = reader
		report, err = scan.Run(ctx, cfg)
		return err
	})
	if err != nil {
		return err
	}
	if report.Unreadable != nil {
		con.notef("a relay would stop at some of the records without an ID, first at %v", report.Unreadable)
	}
	if c.JSON {
		return con.printJSON(newShownScan(c.From, report))
	}
	return con.printf("%s", scanText(c.From, report))
}

type shownScan struct {
	From       []string  `json:"from"`
	Partitions int       `json:"partitions"`
	Records    int64     `json:"records"`
	Earliest   time.Time `json:"earliest,omitzero"`
	Latest     time.Time `json:"latest,omitzero"`

	IDs        int64          `json:"ids"`
	Duplicates int64          `json:"duplicates"`
	Share      float64        `json:"duplicate_share"`
	Crossing   int64          `json:"cross_partition"`
	WithoutID  int64          `json:"without_id"`
	Differing  int64          `json:"differing_payloads"`
	Examples   []shownExample `json:"differing_examples,omitempty"`

	Late       *shownLateness `json:"late,omitempty"`
	TTLSeconds float64        `json:"suggested_ttl_seconds,omitempty"`
	Sizing     []shownSizing  `json:"sizing,omitempty"`

	IDsOneIn  int64    `json:"sampled_one_id_in"`
	Estimates []string `json:"estimates"`
}

type shownExample struct {
	jsonID
	One   *shownPosition `json:"one"`
	Other *shownPosition `json:"other"`
}

type shownLateness struct {
	Median    float64       `json:"median_seconds"`
	P99       float64       `json:"p99_seconds"`
	Most      float64       `json:"most_seconds"`
	Histogram []shownBucket `json:"histogram"`
}

type shownBucket struct {
	From  float64 `json:"from_seconds"`
	Below float64 `json:"below_seconds,omitempty"`
	Count int64   `json:"count"`
}

type shownSizing struct {
	TTL    float64 `json:"ttl_seconds"`
	IDs    int64   `json:"ids"`
	Memory int64   `json:"memory_bytes"`
	Disk   int64   `json:"disk_bytes"`
	Topic  int64   `json:"topic_bytes"`
}

func newShownScan(from []string, r scan.Report) shownScan {
	s := shownScan{
		From: from, Partitions: len(r.Streams), Records: r.Records, Earliest: r.Earliest, Latest: r.Latest,
		IDs: r.IDs, Duplicates: r.Duplicates, Share: float64(r.Duplicates) / float64(max(r.Records, 1)),
		Crossing: r.Crossing, WithoutID: r.WithoutID, Differing: r.Differing,
		TTLSeconds: r.TTL().Seconds(), IDsOneIn: r.IDsOneIn, Estimates: []string{},
	}
	for _, example := range r.Examples {
		s.Examples = append(s.Examples, shownExample{newJSONID(example.ID), scanPosition(r, example.One), scanPosition(r, example.Other)})
	}
	if len(r.Histogram) > 0 {
		s.Late = &shownLateness{Median: r.Median.Seconds(), P99: r.P99.Seconds(), Most: r.Most.Seconds()}
		for _, bucket := range r.Histogram {
			s.Late.Histogram = append(s.Late.Histogram, shownBucket{bucket.From.Seconds(), bucket.Below.Seconds(), bucket.Count})
		}
	}
	for _, size := range sizings(r) {
		s.Sizing = append(s.Sizing, shownSizing{size.TTL.Seconds(), size.IDs, size.Memory, size.Disk, size.Topic})
	}
	if r.IDsOneIn > 1 {
		s.Estimates = append(s.Estimates, "ids", "duplicates", "duplicate_share", "differing_payloads", "late.most_seconds", "suggested_ttl_seconds", "sizing")
	}
	if r.DuplicatesOneIn > 1 {
		s.Estimates = append(s.Estimates, "cross_partition", "late.median_seconds", "late.p99_seconds", "late.histogram")
	}
	return s
}

func scanPosition(r scan.Report, at tally.Position) *shownPosition {
	place := r.Streams[at.Stream]
	return &shownPosition{place.Topic, place.Partition, at.Offset}
}

// sizings are those for the suggested TTL and for the default one, as far as they are known.
func sizings(r scan.Report) (sizes []tally.Sizing) {
	for _, ttl := range slices.Compact([]time.Duration{r.TTL(), relay.DefaultTTL}) {
		if size, known := r.Size(ttl); known && ttl > 0 && r.IDs > 0 {
			sizes = append(sizes, size)
		}
	}
	return sizes
}
