// Package verify reads a relay's sources, its target and what else it has written, and has package compare judge them.
package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/cli/topicread"
	"github.com/seenlog/seenlog/internal/cli/verify/compare"
	"github.com/seenlog/seenlog/internal/cli/verify/spill"
	"github.com/seenlog/seenlog/internal/identify"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/pause"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
)

// sortedRows bounds each of the four sorters, of which three are full at a time.
const sortedRows = 1 << 17

// ErrOtherRelay is wrapped by the error for settings that are not those in the relay's journal.
var ErrOtherRelay = errors.New("the flags are not the relay's")

// Config is a relay's settings. Only Reader, From and To are required.
type Config struct {
	Reader *topicread.Reader
	// ReadJournal returns the journal of Topic.
	ReadJournal func(context.Context) (*rules.Journal, error)

	From             []string
	To, Group, Topic string
	ID               eventid.Rule
	RequireID        bool
	DeadLetter       string
	Observe          bool
	AtLeastOnce      bool
	// TTL gives way to the journal's. So does Since if it is Relative, since such a time has moved on.
	TTL      time.Duration
	Since    time.Time
	Relative bool

	// Limit bounds the findings of each kind that are listed.
	Limit int
}

// Report is a comparison's outcome, and what it went by.
type Report struct {
	compare.Report
	// Streams are the places that the findings' sources stand for.
	Streams []record.Place
	TTL     time.Duration
	Since   time.Time
	// WithoutID counts the sources' records that a relay copies without looking for duplicates.
	WithoutID int64
	// HasJournal says that the relay's own topics were read.
	HasJournal bool
	// Unread names the topics whose settings could not be read, and which were taken not to be compacted.
	Unread []string
}

// run is one call of Run.
type run struct {
	Config
	report  Report
	journal *rules.Journal // nil if there is none
	sources []*topicread.Topic
	target  *topicread.Topic
	claims  *topicread.Topic // nil without a journal
	letters *topicread.Topic // nil if there are none

	digests    digester
	setup      compare.Setup
	comparison *compare.Comparison
	sorters    []*spill.Sorter[compare.Row]
}

// Run compares the sources with the target. It writes nothing to Kafka.
func Run(ctx context.Context, cfg Config) (Report, error) {
	r := &run{Config: cfg}
	defer func() {
		for _, sorter := range r.sorters {
			sorter.Close()
		}
	}()
	if err := r.open(ctx); err != nil {
		return Report{}, err
	}
	r.comparison = compare.New(&r.setup, func(order func(a, b *compare.Row) int) compare.Sorter {
		r.sorters = append(r.sorters, spill.New(sortedRows, order))
		return stoppable{r.sorters[len(r.sorters)-1], ctx}
	})
	if err := r.read(ctx); err != nil {
		return Report{}, err
	}
	r.report.Report = r.comparison.Report()
	return r.report, cmp.Or(context.Cause(ctx), r.sortError())
}

// stoppable runs out of rows when its context ends.
type stoppable struct {
	*spill.Sorter[compare.Row]
	ctx context.Context
}

func (s stoppable) Peek() *compare.Row {
	if s.ctx.Err() != nil {
		return nil
	}
	return s.Sorter.Peek()
}

func (r *run) sortError() error {
	for _, sorter := range r.sorters {
		if err := sorter.Err(); err != nil {
			return err
		}
	}
	return nil
}

// open fixes what is to be read, in an order that keeps a running relay from looking wrong. What it had finished
// is in the target that is opened later, and what is in that target is in the sources that are opened last.
func (r *run) open(ctx context.Context) (err error) {
	if err := r.readJournal(ctx); err != nil {
		return err
	}
	offsets, err := r.groupOffsets(ctx)
	if err != nil {
		return err
	}
	if err := r.openTarget(ctx); err != nil {
		return err
	}
	if r.journal != nil {
		if r.claims, err = r.Reader.Open(ctx, r.Topic, kafka.ReadCommitted); err != nil {
			return err
		}
	}
	if r.DeadLetter != "" {
		if r.letters, err = r.Reader.Open(ctx, r.DeadLetter, kafka.ReadCommitted); err != nil {
			return err
		}
	}
	for _, name := range r.From {
		if err := r.openSource(ctx, name, offsets); err != nil {
			return err
		}
	}
	r.report.TTL = r.TTL
	r.setup.TTL, r.setup.AtLeastOnce, r.setup.Limit = r.TTL.Milliseconds(), r.AtLeastOnce, r.Limit
	r.setup.Now = time.Now().UnixMilli()
	return nil
}

// openTarget waits for the transactions that are open, since one may hide a later one that has committed.
func (r *run) openTarget(ctx context.Context) (err error) {
	if r.target, err = r.Reader.Open(ctx, r.To, kafka.ReadUncommitted); err != nil {
		return err
	}
	r.setup.Target = make([]compare.Log, len(r.target.Partitions))
	waiting, cancel := context.WithTimeout(ctx, r.Reader.Timeout)
	defer cancel()
	for {
		stable, err := r.Reader.Spans(ctx, r.target, kafka.ReadCommitted)
		if err != nil {
			return err
		}
		for p, holds := range r.target.Partitions {
			r.setup.Target[p].Blocked = stable[int32(p)].End < holds.End
		}
		blocked := slices.ContainsFunc(r.setup.Target, func(log compare.Log) bool { return log.Blocked })
		if blocked && pause.For(waiting, 50*time.Millisecond) {
			continue
		}
		for p, holds := range r.target.Partitions {
			r.target.Partitions[p].End = max(holds.Start, min(holds.End, stable[int32(p)].End))
		}
		return context.Cause(ctx)
	}
}

func (r *run) openSource(ctx context.Context, name string, offsets groupOffsets) error {
	source, err := r.Reader.Open(ctx, name, kafka.ReadCommitted)
	if err != nil {
		return err
	}
	r.sources = append(r.sources, source)
	from, err := r.starts(ctx, source)
	if err != nil {
		return err
	}
	for p := range int32(len(source.Partitions)) {
		place := record.Place{Topic: name, Partition: p}
		r.report.Streams = append(r.report.Streams, place)
		stream := compare.Stream{Target: r.targetOf(p), From: from[p]}
		stream.Done, stream.Begun = r.done(place, source.ID, offsets)
		r.setup.Streams = append(r.setup.Streams, stream)
	}
	r.noteLostLogs(source)
	return nil
}

// read starts with the target, whose records tell whether timestamps are kept.
func (r *run) read(ctx context.Context) error {
	restamped := map[int32]bool{} // the target's partitions whose timestamps the broker sets
	// Whether the ID was named right, and which records are refused, is for the sources to show.
	lenient := r.ID
	lenient.Optional = true
	if lenient.Registry != nil {
		lenient.Registry = copiedFrames{r.ID.Registry, r.sources}
	}
	err := r.Reader.Events(ctx, r.target, identify.Options{Rule: lenient, Compared: true}, func(e *topicread.Event) error {
		if r.target.Partitions[e.Partition].Records == 1 {
			restamped[e.Partition] = e.LogAppendTime
		}
		e.Refusal = nil
		r.comparison.Copy(r.recordOf(e, e.Partition, restamped[e.Partition]))
		return r.sortError()
	})
	if err != nil {
		return err
	}
	for p, log := range r.logsOf(ctx, r.target) {
		r.setup.Target[p].Start, r.setup.Target[p].Holes = log.Start, log.Holes
	}

	first := int32(0) // of the source's streams
	for _, source := range r.sources {
		opts := identify.Options{Rule: r.ID, Required: r.RequireID, SetsAside: true, Observe: r.Observe}
		err := r.Reader.Events(ctx, source, opts, func(e *topicread.Event) error {
			stream := &r.setup.Streams[first+e.Partition]
			stream.StartTime = cmp.Or(stream.StartTime, e.Time)
			if e.ID == "" && e.Refusal == nil {
				r.report.WithoutID++
			}
			r.comparison.Original(r.recordOf(e, first+e.Partition, restamped[stream.Target]))
			return r.sortError()
		})
		if err != nil {
			return err
		}
		for _, log := range r.logsOf(ctx, source) {
			r.setup.Streams[first].Log = log
			first++
		}
	}
	if err := r.readLetters(ctx); err != nil {
		return err
	}
	return r.readClaims(ctx)
}

// logsOf says what a topic that has been read may have lost.
func (r *run) logsOf(ctx context.Context, topic *topicread.Topic) []compare.Log {
	ctx, cancel := context.WithTimeout(ctx, r.Reader.Timeout)
	defer cancel()
	settings, err := kafka.Retry(ctx, func() (map[string]string, error) { return r.Reader.Cluster.Settings(ctx, topic.Name) })
	if err != nil {
		r.report.Unread = append(r.report.Unread, topic.Name)
	}
	compacted := strings.Contains(settings["cleanup.policy"], "compact")
	logs := make([]compare.Log, len(topic.Partitions))
	for p, read := range topic.Partitions {
		logs[p] = compare.Log{Start: read.Start, Holes: read.Outrun || compacted && read.Records < read.End-read.Start}
	}
	return logs
}

func (r *run) readLetters(ctx context.Context) error {
	if r.letters == nil {
		return nil
	}
	err := r.Reader.Read(ctx, r.letters, func(letter *kafka.Record) error {
		r.comparison.Note(r.digests.letterKey(letter), compare.Letter)
		return r.sortError()
	})
	r.setup.LettersCut = slices.ContainsFunc(r.letters.Partitions, isCut)
	return err
}

func isCut(p topicread.Partition) bool { return p.Start > 0 || p.Outrun }
