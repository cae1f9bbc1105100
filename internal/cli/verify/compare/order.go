package compare

import (
	"cmp"
	"math"
	"slices"
)

// replayMargin is how old, in milliseconds, the replays with which a cut stream starts are taken to be at most. Nothing
// tells a replay from a first record whose copy is followed by invented ones, so without a margin those could never be named.
const replayMargin = 24 * 60 * 60 * 1000

func byPosition(a, b *Row) int {
	if a.Partition != b.Partition {
		return cmp.Compare(a.Partition, b.Partition)
	}
	return cmp.Compare(a.Offset, b.Offset)
}

// checkOrder follows each stream through the target. It reports each step back, so one stray copy is one finding.
func (c *Comparison) checkOrder() {
	partition, unpaired := int32(-1), int64(0)
	for c.byPosition.Peek() != nil {
		row := c.byPosition.Pop()
		if row.Partition != partition {
			partition, unpaired = row.Partition, 0
		}
		row.NearCut = c.isNearCut(&row, unpaired)
		if row.Role != paired {
			unpaired++
		} else if !row.Ambiguous {
			c.streams[row.Stream].copies++
		}
		switch {
		case row.Role != paired:
		case row.Again && (c.setup.AtLeastOnce || c.hasCutFeeder(row.Partition)):
			// A repeat, or the copy of a deleted twin, has each of the copies after it paired with too late a twin.
		case row.Ambiguous:
			c.report.EitherSource++
		default:
			c.follow(&row)
		}
		c.byKey.Add(row)
	}
}

func (c *Comparison) follow(row *Row) {
	s := &c.streams[row.Stream]
	if row.Last < s.cursor {
		finding := Finding{Kind: OutOfOrder, ID: row.ID, Source: row.source(), Target: row.target(), Other: s.last.target()}
		c.add(finding.unless(row.NearCut || s.last.NearCut, SourceCut), row)
		s.cursor = 0
	}
	row.Overtaken = s.cursor > row.Source
	s.cursor, s.last = max(s.cursor, row.Source), *row
	if !row.NearCut {
		s.reached = max(s.reached, row.Source+1)
	}
}

func (c *Comparison) hasCutFeeder(partition int32) bool {
	isCut := func(s int32) bool { return c.setup.Streams[s].Start > 0 || c.setup.Streams[s].Holes }
	return c.targetLog(partition).Lost.TargetEnd > 0 || slices.ContainsFunc(c.feeders[partition], isCut)
}

// isNearCut reports whether a copy may be that of a record which its source has lost. A cut stream's deleted records
// come before its first copy. But the records that are left may start with replays, whose copies are earlier still.
// Those are no more than the offsets that were deleted.
func (c *Comparison) isNearCut(row *Row, unpaired int64) bool {
	if row.Offset < c.targetLog(row.Partition).Lost.TargetEnd {
		return true
	}
	var deleted int64
	fewest := int64(math.MaxInt64) // copies so far, of a stream whose cut is recent
	for _, s := range c.feeders[row.Partition] {
		log, state := c.setup.Streams[s].Log, &c.streams[s]
		if log.Holes || log.Start > 0 && row.Offset <= state.first.target {
			return true
		}
		deleted += log.Start
		if log.Start > 0 && row.Watermark <= state.first.time+replayMargin {
			fewest = min(fewest, state.copies)
		}
	}
	return fewest < deleted-unpaired
}
