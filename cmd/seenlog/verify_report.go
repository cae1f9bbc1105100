package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/seenlog/seenlog/internal/cli/verify"
	"github.com/seenlog/seenlog/internal/cli/verify/compare"
)

// The values of verify's "result".
const (
	topicsAgree  = "agree"
	topicsDiffer = "differ"
	cannotTell   = "cannot_tell"
)

type shownVerdict struct {
	Result     string    `json:"result"`
	From       []string  `json:"from"`
	To         string    `json:"to"`
	TTLSeconds float64   `json:"ttl_seconds"`
	Since      time.Time `json:"since,omitzero"`
	compare.Counts
	WithoutID int64                   `json:"without_id"`
	Faults    map[compare.Kind]int64  `json:"faults"`
	Doubts    map[compare.Doubt]int64 `json:"cannot_tell"`
	Findings  []shownFinding          `json:"findings"`
}

type shownFinding struct {
	Kind  compare.Kind  `json:"kind"`
	Doubt compare.Doubt `json:"cannot_tell,omitempty"`
	jsonID
	Source  *shownPosition `json:"source,omitempty"`
	Target  *shownPosition `json:"target,omitempty"`
	Other   *shownPosition `json:"other,omitempty"`
	Deleted int64          `json:"deleted_offsets,omitempty"`

	id string
}

type shownPosition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (p *shownPosition) String() string {
	return fmt.Sprintf("%s %d@%d", printable(p.Topic), p.Partition, p.Offset)
}

var doubtReasons = map[compare.Doubt]string{
	compare.Behind:          "the relay may not have come to them yet; give its --topic or --group",
	compare.OpenTransaction: "a transaction is open in the target, and may hide their copies; try again once it has ended",
	compare.TargetCut:       "retention may have deleted their copies",
	compare.TargetCompacted: "compaction or retention may have removed their copies",
	compare.SourceCut:       "retention or compaction may have removed their originals, or the source was recreated or truncated",
	compare.Outrun:          "retention has deleted offsets that the relay had not passed, and their events may be lost; raise the source's retention",
	compare.TTLChanged:      "their IDs may have expired under a shorter TTL that the relay had before",
	compare.FirstDeleted:    "they may be duplicates of records that are gone from both sides; the relay's --topic tells for recent ones",
	compare.LettersCut:      "retention may have deleted their dead letters",
	compare.KeptTimestamp:   "they have kept an earlier copy's timestamp, and may have come after the TTL",
	compare.RemovalsCut:     "their IDs may have been removed in between, longer ago than the relay keeps a record of",
	compare.RefusedNow:      "a relay with these flags would not copy them, but its flags or the schemas may have changed",
}

// answer prints the report, and returns the error that gives its exit code.
func (c *verifyCmd) answer(con *console, report verify.Report) error {
	shown := c.shown(report)
	var err error
	if c.JSON {
		err = con.printJSON(shown)
	} else {
		err = con.printf("%s", c.text(shown, report))
	}
	switch {
	case err != nil:
		return err
	case shown.Result == topicsDiffer:
		return errAnswerIsNo
	case shown.Result == cannotTell:
		return exitError{exitCannotTell, errors.New("found no fault, but could not judge every record")}
	}
	return nil
}

func (c *verifyCmd) shown(r verify.Report) shownVerdict {
	shown := shownVerdict{
		Result: topicsAgree, From: c.From, To: c.To, TTLSeconds: r.TTL.Seconds(), Since: r.Since,
		Counts: r.Counts, WithoutID: r.WithoutID, Faults: r.Faults, Doubts: r.Doubts, Findings: []shownFinding{},
	}
	switch {
	case len(r.Faults) > 0:
		shown.Result = topicsDiffer
	case len(r.Doubts) > 0, hasOnlyPending(r.Counts), hasNoID(r):
		shown.Result = cannotTell
	}
	inTarget := func(at *compare.Position) *shownPosition {
		if at == nil {
			return nil
		}
		return &shownPosition{c.To, at.Place, at.Offset}
	}
	for _, f := range r.Findings {
		finding := shownFinding{Kind: f.Kind, Doubt: f.Doubt, jsonID: newJSONID(f.ID), id: f.ID, Target: inTarget(f.Target), Other: inTarget(f.Other)}
		finding.Deleted = f.Deleted
		if f.Source != nil {
			place := r.Streams[f.Source.Place]
			finding.Source = &shownPosition{place.Topic, place.Partition, f.Source.Offset}
		}
		shown.Findings = append(shown.Findings, finding)
	}
	return shown
}

// hasOnlyPending reports a relay that has done nothing yet, and so nothing that could be wrong.
func hasOnlyPending(n compare.Counts) bool {
	return n.Pending > 0 && n.Copied+n.Duplicates+n.DeadLettered == 0
}

// hasNoID reports sources in which no duplicate could be found, as when the ID's flags were forgotten.
func hasNoID(r verify.Report) bool { return r.WithoutID > 0 && r.WithoutID == r.Source }

func (c *verifyCmd) text(s shownVerdict, r verify.Report) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n%s: %s\n\n",
		printable(strings.Join(c.From, ", ")), groupedCount(s.Source, "record"), printable(c.To), groupedCount(s.Target, "record"))
	width := len(grouped(max(s.Source, s.Target)))
	line := func(n int64, what string) {
		if n > 0 {
			fmt.Fprintf(&text, "  %*s  %s\n", width, grouped(n), what)
		}
	}
	line(s.Copied, "copied")
	line(s.AfterTTL, "  of those passed again after the TTL of "+roughly(r.TTL))
	line(s.AfterRemoval, "  of those passed again after their ID was removed")
	line(s.EitherSource, "  of those have equal originals in several partitions, so their order is not checked")
	line(s.AllowedRepeats, "repeated, as copying at least once allows")
	line(s.Duplicates, "dropped as duplicates")
	line(s.DeadLettered, "set aside in "+printable(c.DeadLetter))
	line(s.Pending, "not yet copied")
	line(s.Earlier, "from before "+formatTime(s.Since))
	line(s.WithoutID, "in all without an ID, whose duplicates pass")

	var faults []string
	for _, kind := range compare.Kinds {
		if n := s.Faults[kind]; n > 0 {
			faults = append(faults, grouped(n)+" "+kindInWords(kind))
			fmt.Fprintf(&text, "\n%s:\n", faults[len(faults)-1])
			listFindings(&text, s.Findings, n, func(f shownFinding) bool { return f.Kind == kind && f.Doubt == "" })
		}
	}
	if s.Faults[compare.Repeated] > 0 && !r.HasJournal {
		text.WriteString("\nAn ID passes again after `seenlog remove`. Give the relay's --topic to allow for that.\n")
	}
	for _, doubt := range slices.Sorted(maps.Keys(s.Doubts)) {
		fmt.Fprintf(&text, "\n%s cannot be judged, since %s:\n", grouped(s.Doubts[doubt]), doubtReasons[doubt])
		listFindings(&text, s.Findings, s.Doubts[doubt], func(f shownFinding) bool { return f.Doubt == doubt })
	}
	return strings.TrimRight(text.String(), "\n") + "\n\n" + conclusion(s, r, faults) + "\n"
}

func conclusion(s shownVerdict, r verify.Report, faults []string) string {
	switch {
	case s.Result == topicsDiffer:
		return "The topics differ: " + strings.Join(faults, ", ") + "."
	case s.Result == topicsAgree:
		return "The topics agree: nothing is lost, repeated or out of order."
	case hasNoID(r):
		return "Cannot tell: no record has an ID, so every duplicate has passed. Check --id-header or --id-field, here and on the relay."
	case len(s.Doubts) == 0:
		return "Cannot tell: the relay has copied nothing yet."
	case s.Doubts[compare.Outrun] > 0:
		return "Cannot tell: retention has overtaken the relay, so events may be lost."
	case s.Doubts[compare.TargetCut]+s.Doubts[compare.SourceCut] > 0 && r.LatestDoubt > 0:
		next := time.UnixMilli(r.LatestDoubt + 1)
		return "Cannot tell: all that can be judged agrees. To judge only what is later, give --since " + formatTime(next)
	}
	return "Cannot tell: all that can be judged agrees."
}

func kindInWords(kind compare.Kind) string {
	if kind == compare.Moved {
		return "in the wrong partition"
	}
	return strings.ReplaceAll(string(kind), "_", " ")
}

func listFindings(text *strings.Builder, findings []shownFinding, total int64, wanted func(shownFinding) bool) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		if !wanted(f) {
			continue
		}
		total--
		id := "(no ID)"
		if f.id != "" {
			id = printable(f.id)
		}
		fmt.Fprintf(table, "  %s\t%s\n", id, f.inWords())
	}
	_ = table.Flush() // a builder takes every write
	if total > 0 {
		fmt.Fprintf(text, "  and %s more, which --limit leaves out\n", grouped(total))
	}
}

func (f shownFinding) inWords() string {
	switch {
	case f.Deleted > 0:
		return fmt.Sprintf("%v to offset %d", f.Source, f.Source.Offset+f.Deleted-1)
	case f.Kind == compare.Lost:
		return fmt.Sprintf("%v has no copy", f.Source)
	case f.Kind == compare.Repeated && f.Other != nil:
		return fmt.Sprintf("%v repeats %v", f.Target, f.Other)
	case f.Kind == compare.Repeated:
		return fmt.Sprintf("%v is one copy too many of %v", f.Target, f.Source)
	case f.Kind == compare.OutOfOrder && f.Other != nil:
		return fmt.Sprintf("%v, the copy of %v, belongs before %v", f.Target, f.Source, f.Other)
	case f.Kind == compare.OutOfOrder:
		return fmt.Sprintf("%v is the copy of a later duplicate, and not of %v", f.Target, f.Source)
	case f.Kind == compare.Moved, f.Kind == compare.Unexpected:
		return fmt.Sprintf("%v is the copy of %v", f.Target, f.Source)
	case f.Kind == compare.Changed:
		return fmt.Sprintf("%v differs from %v in its key, value, headers or timestamp", f.Target, f.Source)
	}
	return fmt.Sprintf("%v has no original", f.Target)
}
