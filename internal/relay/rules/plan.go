package rules

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/seenlog/seenlog/internal/record"
)

// None stands for an offset that is not there.
const None = -1

// Source is what a new session finds of one of its places.
type Source struct {
	Place      record.Place
	TopicID    string
	Start, End int64
	// First is where a stream starts that neither the journal nor the group knows.
	First int64
	// Reset is the group's offset if anyone but this relay committed it, or None.
	Reset int64
	// Truncated is where the log was found to part from what was read, or None.
	Truncated int64
}

// Start is where a session takes up a stream.
type Start struct {
	record.Stream
	Missed  int64  // offsets that were deleted before they were copied
	Warning string // or ""
	LostLog bool   // records that were read may be gone, and their offsets used again
}

// Settle returns a stream without its pending commit, once the target has said how that ended.
func Settle(stream record.Stream, committed bool) record.Stream {
	if committed && stream.Pending != nil {
		stream.Position = stream.Pending.Position
	}
	stream.Pending = nil
	return stream
}

// Plan decides where a settled stream goes on. One that the journal does not know has no runs.
// The run number must be new.
//
// Offsets from Next up to Reach may hold winners that are not yet copied, and to which copies in other
// partitions have lost. So if an operator skips them, they are checked, and the winners are copied all
// the same. Those that cannot be copied are abandoned, so that at least the next copy passes.
func Plan(stream record.Stream, source Source, run uint32) Start {
	p := planner{Start{Stream: stream}, run}
	p.Runs, p.Abandoned = slices.Clone(p.Runs), slices.Clone(p.Abandoned)
	switch {
	case len(stream.Runs) == 0:
		p.restart(source, source.First)
		if source.Reset != None {
			p.restart(source, source.Reset)
		}
	case stream.TopicID != source.TopicID:
		p.restart(source, source.Start)
		p.Warning = "the topic was deleted and created again; reading it from its start"
		if source.Reset != None {
			p.restart(source, source.Reset)
		}
	case source.Truncated != None:
		p.restart(source, min(source.Truncated, stream.Next))
		p.Warning = fmt.Sprintf("the brokers have lost records that were read; going on from offset %d", p.Next)
	case stream.Next > source.End: // dealt with below, unless a reset says where to go on
		if source.Reset != None {
			p.restart(source, source.Reset)
		}
	case source.Reset > source.End:
		p.reset(source.Start)
		p.Warning = beyondEnd(source.Reset, source)
	case source.Reset != None:
		p.reset(source.Reset)
	}
	if p.Next > source.End {
		p.Warning = beyondEnd(p.Next, source)
		p.restart(source, source.Start)
	}
	p.skip()
	if p.Next < source.Start {
		if from := max(p.Next, p.SkipTo); from < source.Start {
			p.Missed = source.Start - from
			p.Warning = fmt.Sprintf("offsets %d to %d were deleted before they were copied; raise the topic's retention", from, source.Start-1)
		}
		p.abandon(p.Next, source.Start)
		p.moveTo(source.Start)
		p.skip()
	}
	for len(p.Runs) > 1 && p.Runs[1].From <= p.Next {
		p.Runs = p.Runs[1:]
	}
	p.LostLog = p.LostLog && len(stream.Runs) > 0
	p.Refused, p.FormerRuns = nil, formerRuns(stream, p.Runs)
	return p.Start
}

func formerRuns(was record.Stream, runs []record.Run) []uint32 {
	const most = 16
	former := slices.Clone(was.FormerRuns)
	for _, run := range was.Runs {
		if !slices.Contains(former, run.Number) && !slices.ContainsFunc(runs, func(r record.Run) bool { return r.Number == run.Number }) {
			former = append(former, run.Number)
		}
	}
	return former[max(len(former)-most, 0):]
}

// Retire gives up a settled stream whose partition is gone, or is no longer copied.
func Retire(stream record.Stream, run uint32) record.Stream {
	p := planner{Start{Stream: stream}, run}
	p.Runs, p.Abandoned = slices.Clone(p.Runs), slices.Clone(p.Abandoned)
	p.abandon(p.Next, p.Reach)
	p.Reach = p.Next
	return p.Stream
}

func beyondEnd(offset int64, source Source) string {
	return fmt.Sprintf("the group is at offset %d, but the partition ends at %d; reading it from its start", offset, source.End)
}

type planner struct {
	Start
	run uint32
}

func (p *planner) moveTo(offset int64) { p.Position = record.Position{Next: offset, Epoch: None} }

// restart takes up a log whose offsets have nothing to do with those that were claimed.
func (p *planner) restart(source Source, from int64) {
	p.abandon(p.Next, math.MaxInt64)
	p.LostLog = true
	p.Stream = record.Stream{
		Place: source.Place, TopicID: source.TopicID, Reach: from, Runs: []record.Run{{From: from, Number: p.run}}, Abandoned: p.Abandoned,
	}
	p.moveTo(from)
}

func (p *planner) reset(to int64) {
	p.CheckTo, p.SkipTo = 0, 0
	switch {
	case to < p.Next:
		p.renumber(to, p.Next)
		p.moveTo(to)
	case to > p.Next:
		p.CheckTo, p.SkipTo = min(to, p.Reach), to
	}
}

// skip goes past what an operator has skipped, unless that has to be checked first.
func (p *planner) skip() {
	// The operator has skipped the very record that could not be copied, which checking would only meet again.
	if p.Refused != nil && p.Next <= *p.Refused && *p.Refused < p.CheckTo {
		p.abandon(*p.Refused, p.CheckTo)
		p.CheckTo = *p.Refused
	}
	if p.Next >= p.CheckTo {
		if p.Next < p.SkipTo {
			p.moveTo(p.SkipTo)
		}
		p.CheckTo, p.SkipTo = 0, 0
	}
}

// abandon gives up the winners between two offsets. Should those be read after all, they are claimed afresh.
func (p *planner) abandon(from, to int64) {
	if to = min(to, p.Reach); from >= to {
		return
	}
	for i, run := range p.Runs {
		r := record.Range{Run: run.Number, From: max(from, run.From), To: to}
		if i+1 < len(p.Runs) {
			r.To = min(to, p.Runs[i+1].From)
		}
		if r.From < r.To && run.Number != p.run {
			p.Abandoned = append(p.Abandoned, r)
		}
	}
	p.renumber(from, to)
}

// renumber gives the new number to the offsets between two.
func (p *planner) renumber(from, to int64) {
	after := record.Run{From: to, Number: runAt(p.Runs, to)}
	p.Runs = slices.DeleteFunc(p.Runs, func(r record.Run) bool { return from <= r.From && r.From <= to })
	at, _ := slices.BinarySearchFunc(p.Runs, from, func(r record.Run, from int64) int { return cmp.Compare(r.From, from) })
	p.Runs = slices.Insert(p.Runs, at, record.Run{From: from, Number: p.run}, after)
}

func runAt(runs []record.Run, offset int64) uint32 {
	last := len(runs) - 1
	for last > 0 && runs[last].From > offset {
		last--
	}
	return runs[last].Number
}

// Treatment is what a session does with the record at an offset.
type Treatment uint8

const (
	// Claimed records are the usual kind.
	Claimed Treatment = iota
	// Checked records were skipped by an operator, and are copied only if they had won by then.
	Checked
	// Skipped records end the session, so that the next starts past them.
	Skipped
)

// Treat returns the treatment of an offset, and its run.
func Treat(stream *record.Stream, offset int64) (Treatment, uint32) {
	run := runAt(stream.Runs, offset)
	switch {
	case offset < stream.CheckTo:
		return Checked, run
	case offset < stream.SkipTo:
		return Skipped, run
	}
	return Claimed, run
}
