package compare

import (
	"cmp"
	"math"
	"slices"
)

// byKey puts a key's marks first. An ID's uncopied originals follow, and then its copies, by time. The
// copies of other records come before their originals, since any twin may be the one that was copied.
func byKey(a, b *Row) int {
	if order := a.Key.compare(b.Key); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Time, b.Time), cmp.Compare(a.Watermark, b.Watermark),
		cmp.Compare(a.Place, b.Place), cmp.Compare(a.Offset, b.Offset))
}

func (r *Row) rank() int {
	switch {
	case r.Mark != 0:
		return 0
	case r.Role != uncopied:
		return 2
	case r.Class == Identified:
		return 1
	}
	return 3
}

// group is what the rows of one key have shown so far.
type group struct {
	removals         int
	seeded, lettered bool
	dropped          bool       // the relay has judged a record to be a duplicate
	wonSomewhere     bool       // and one to be the first, in a stream that is not known
	won              []Position // where records were judged to be the first
	winner           *Row       // an uncopied original that is at one of those

	// due counts the uncopied originals that the relay has passed, and first is the earliest of them.
	due   int64
	first *Row
	// excuse is a reason why one of the originals may have no copy.
	excuse Doubt
	// pending says that an original is still to be copied.
	pending bool
	// skipped has the offset of each stream's first original that is due, and has no copy.
	skipped map[int32]int64

	copies   int64
	previous Row  // the last of them
	nearCut  bool // any of them
	// A copy that was paired with a twin that need not have one may be that of another twin.
	spare struct {
		earlier, pending, doubted, moved int64
		doubt                            Doubt
	}
}

func (c *Comparison) checkKeys() {
	lastCut := c.lastCut()
	skipped := map[int32]int64{}
	for c.byKey.Peek() != nil {
		clear(skipped)
		g := group{skipped: skipped}
		key := c.byKey.Peek().Key
		for next := c.byKey.Peek(); next != nil && next.Key == key; next = c.byKey.Peek() {
			switch row := c.byKey.Pop(); {
			case row.Mark != 0:
				g.takeMark(row)
			case row.Role != uncopied:
				c.takeCopy(&g, &row)
			case row.Class == Identified:
				c.takeOriginal(&g, row)
			default:
				c.takeUnidentified(&g, &row)
			}
		}
		c.finishID(&g, lastCut)
	}
}

func (g *group) takeMark(row Row) {
	switch row.Mark {
	case Removed:
		g.removals++
	case Seeded:
		g.seeded = true
	case Letter:
		g.lettered = true
	case Dropped:
		g.dropped = true
	case Won:
		if row.Stream == Unknown {
			g.wonSomewhere = true
		} else {
			g.won = append(g.won, *row.source())
		}
	}
}

// standing says whether an original's copy should be in the target by now.
type standing uint8

const (
	due     standing = iota // unless there is a doubt
	earlier                 // than the relay's start
	pending
)

func (c *Comparison) standingOf(row *Row) (standing, Doubt) {
	stream, state := &c.setup.Streams[row.Stream], &c.streams[row.Stream]
	target := c.targetLog(stream.Target)
	behindCopies := row.Source >= state.reached
	switch {
	case row.Source < stream.From:
		return earlier, ""
	case behindCopies && stream.Done == Unknown:
		return due, Behind
	case behindCopies && row.Source >= stream.Done:
		return pending, ""
	case row.Class == Refused:
		return due, ""
	case behindCopies && target.Blocked:
		return due, OpenTransaction
	case target.Holes:
		return due, TargetCompacted
	case target.Start > 0 && row.Source < state.first.source:
		return due, TargetCut
	}
	return due, ""
}

func (c *Comparison) takeOriginal(g *group, row Row) {
	if slices.Contains(g.won, *row.source()) {
		g.winner = new(row)
	}
	standing, doubt := c.standingOf(&row)
	switch standing {
	case earlier:
		c.report.Earlier++
		// It may have had a copy, if the relay started earlier than the comparison does.
		if stream := c.setup.Streams[row.Stream]; c.targetLog(stream.Target).Start > 0 && row.Source < c.streams[row.Stream].first.source {
			g.excuse = cmp.Or(g.excuse, TargetCut)
		}
		return
	case pending:
		c.report.Pending++
		g.pending = true
		return
	}
	g.due++
	g.excuse = cmp.Or(g.excuse, doubt)
	if g.first == nil {
		g.first = new(row)
	}
	if offset, known := g.skipped[row.Stream]; doubt == "" && (!known || row.Source < offset) {
		g.skipped[row.Stream] = row.Source
	}
}

// takeUnidentified judges an original without a copy, that is not dropped for an ID.
func (c *Comparison) takeUnidentified(g *group, row *Row) {
	standing, doubt := c.standingOf(row)
	if standing == due && doubt == "" {
		switch spare := &g.spare; {
		case spare.moved > 0:
			spare.moved--
			return
		case spare.earlier > 0:
			spare.earlier--
			standing = earlier
		case spare.pending > 0:
			spare.pending--
			standing = pending
		case spare.doubted > 0:
			spare.doubted--
			doubt = spare.doubt
		}
	}
	switch {
	case row.Class == Refused && g.lettered:
		c.report.DeadLettered++
	case standing == earlier:
		c.report.Earlier++
	case standing == pending:
		c.report.Pending++
	default:
		finding := Finding{Kind: Lost, ID: row.ID, Source: row.source(), Doubt: doubt}
		c.add(finding.unless(row.Class == Refused && c.setup.LettersCut, LettersCut), row)
	}
}

func (c *Comparison) takeCopy(g *group, row *Row) {
	finding := Finding{ID: row.ID, Target: row.target()}
	if row.Role != orphan {
		finding.Source = row.source()
	}
	switch {
	case row.Role == moved:
		finding.Kind = Moved
		g.spare.moved++
		g.due = max(g.due-1, 0)
		c.add(finding.unless(row.NearCut, SourceCut), row)
	case row.Role == orphan && row.NearCut:
		finding.Kind, finding.Doubt = Invented, SourceCut
		c.add(finding, row)
		c.checkRepeat(g, row, finding)
	case row.Role == orphan && g.due > 0:
		finding.Kind, finding.Source = Changed, g.first.source()
		g.due--
		c.add(finding, row)
	case row.Role == orphan:
		finding.Kind = Invented
		c.add(finding, row)
		if g.copies > 0 {
			return
		}
	case row.Role == surplus:
		finding.Kind = Repeated
		if g.copies > 0 {
			finding.Other = g.previous.target()
		}
		c.addRepeat(finding.unless(row.NearCut || g.nearCut, SourceCut), row)
	default:
		c.report.Copied++
		c.checkRepeat(g, row, finding)
		if row.Class == Refused {
			finding.Kind, finding.Doubt = Unexpected, RefusedNow
			c.add(finding, row)
		}
		switch standing, doubt := c.standingOf(row); {
		case standing == earlier:
			g.spare.earlier++
		case standing == pending:
			g.spare.pending++
		case doubt != "":
			g.spare.doubted++
			g.spare.doubt = doubt
		}
	}
	g.copies++
	g.previous, g.nearCut = *row, g.nearCut || row.NearCut
}

// checkRepeat judges a copy against the one before it of the same ID.
func (c *Comparison) checkRepeat(g *group, row *Row, finding Finding) {
	if g.copies == 0 || row.Class != Identified || g.previous.Role == moved || g.previous.Role == orphan && !g.previous.NearCut {
		return
	}
	before, ttl := &g.previous, c.setup.TTL
	finding.Kind, finding.Other, finding.Doubt = Repeated, before.target(), ""
	switch {
	case ttl > 0 && isLaterBy(ttl, before, row):
		c.report.AfterTTL++
		return
	case ttl > 0 && hasTwinLaterBy(ttl, before, row):
		row.Watermark = row.LastWatermark // it is the copy of a later twin
		c.report.AfterTTL++
		return
	case g.removals > 0:
		g.removals--
		c.report.AfterRemoval++
		return
	case ttl > 0 && c.mayBeReplayAfter(ttl, before, row):
		finding.Doubt = KeptTimestamp
	case c.mayFollowFormerTTL(before, row):
		finding.Doubt = TTLChanged
	case before.NearCut && before.Digest == row.Digest: // its true original may be a deleted twin from long before
		finding.Doubt = SourceCut
	case before.Time < c.setup.RemovalsFrom:
		finding.Doubt = RemovalsCut
	}
	c.addRepeat(finding, row)
}

func isLaterBy(ttl int64, before, row *Row) bool {
	return before.Time > 0 && row.Time-before.Time >= ttl || before.Watermark > 0 && row.Watermark-before.Watermark >= ttl
}

func hasTwinLaterBy(ttl int64, before, row *Row) bool {
	return before.Watermark > 0 && row.Last != math.MaxInt64 && row.LastWatermark-before.Watermark >= ttl
}

func (c *Comparison) mayBeReplayAfter(ttl int64, before, row *Row) bool {
	return (row.Time == before.Time || before.Time == 0) && c.cameBy(row)-before.Watermark >= ttl
}

// mayFollowFormerTTL reports whether the earlier copy's ID may have expired before the TTL was raised.
func (c *Comparison) mayFollowFormerTTL(before, row *Row) bool {
	ttl := c.setup.TTLs.Shortest
	if ttl == 0 || before.Time >= c.setup.TTLs.ChangedAt {
		return false
	}
	return isLaterBy(ttl, before, row) || hasTwinLaterBy(ttl, before, row) || c.mayBeReplayAfter(ttl, before, row)
}

// cameBy returns a time by which a copy's original had come, whichever twin it was.
func (c *Comparison) cameBy(row *Row) int64 {
	if row.Role == orphan || row.Ambiguous {
		return c.setup.Now
	}
	return min(c.streams[row.Stream].raises.after(row.LastWatermark), c.setup.Now)
}

func (c *Comparison) addRepeat(finding Finding, row *Row) {
	if c.setup.AtLeastOnce {
		c.report.AllowedRepeats++
		return
	}
	c.add(finding, row)
}

// lastCut returns the time up to which an ID's first record may be gone from both sides, or 0.
func (c *Comparison) lastCut() (at int64) {
	for _, target := range c.setup.Target {
		if target.Start > 0 || target.Holes {
			at = max(at, target.Lost.UnixMilli)
		}
	}
	for _, stream := range c.setup.Streams {
		target := c.targetLog(stream.Target)
		switch {
		case target.Start == 0 && !target.Holes:
		case stream.Holes:
			return math.MaxInt64 / 2
		case stream.Start > 0:
			at = max(at, cmp.Or(stream.StartTime, c.setup.Now))
		}
	}
	return at
}

// finishID judges the uncopied originals of an ID, once its copies are known.
func (c *Comparison) finishID(g *group, lastCut int64) {
	// An ID may be kept for an eighth more than its TTL.
	mayFollowDeleted := lastCut > 0 && g.first != nil && (c.setup.TTL == 0 || g.first.Watermark <= lastCut+max(c.setup.TTL, c.setup.TTLs.Longest)*9/8)
	switch {
	case g.due == 0:
	case g.copies > 0:
		c.report.Duplicates += g.due
		if g.copies == 1 && g.excuse == "" && !g.pending && g.removals == 0 && !mayFollowDeleted {
			c.checkFirstWon(g)
		}
	case g.seeded, mayFollowDeleted && g.dropped && g.winner == nil && !g.wonSomewhere:
		c.report.Duplicates += g.due
	case g.pending && (g.winner == nil || g.winner.Source >= c.setup.Streams[g.winner.Stream].Done):
		c.report.Pending += g.due // they may have lost to the record that is still to be copied
	default:
		finding := Finding{Kind: Lost, ID: g.first.ID, Source: g.first.source(), Doubt: g.excuse}
		c.report.Duplicates += g.due - 1
		c.add(finding.unless(mayFollowDeleted && g.winner == nil, FirstDeleted), g.first)
	}
}

// checkFirstWon reports an ID's only copy, if its own partition has an earlier record of it.
func (c *Comparison) checkFirstWon(g *group) {
	row := &g.previous
	if row.Role != paired || row.Ambiguous || row.NearCut || g.seeded {
		return
	}
	first, skipped := g.skipped[row.Stream]
	if standing, doubt := c.standingOf(row); row.Overtaken && standing == due && doubt == "" {
		first, skipped = row.Source, true
	} else if first > row.Source {
		return
	}
	if skipped {
		c.add(Finding{Kind: OutOfOrder, ID: row.ID, Source: &Position{row.Stream, first}, Target: row.target()}, row)
	}
}
