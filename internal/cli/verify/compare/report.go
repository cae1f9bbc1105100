package compare

import (
	"cmp"
	"slices"
)

// Kind is a way in which a target can be wrong.
type Kind string

// The kinds.
const (
	Lost       Kind = "lost"            // an ID, or a record without one, has no copy
	Repeated   Kind = "repeated"        // a record was copied twice, or an ID twice within the TTL
	OutOfOrder Kind = "out_of_order"    // a copy is behind that of a later record, or is not its ID's first in its partition
	Moved      Kind = "wrong_partition" // a copy is not in its original's partition
	Changed    Kind = "changed"         // a copy has the ID of a record, but not all of its bytes
	Invented   Kind = "invented"        // a record of the target is in no source
	Unexpected Kind = "unexpected"      // a record that the relay refuses was copied; this is only ever a doubt
)

// Kinds lists them as a report does.
var Kinds = []Kind{Lost, Repeated, OutOfOrder, Moved, Changed, Invented}

// Doubt is why what looks like a fault may be none.
type Doubt string

// The doubts.
const (
	Behind          Doubt = "relay_may_be_behind"
	OpenTransaction Doubt = "open_transaction"
	TargetCut       Doubt = "target_cut"
	TargetCompacted Doubt = "target_compacted"
	SourceCut       Doubt = "source_cut" // or compacted, recreated or truncated
	Outrun          Doubt = "deleted_before_copied"
	TTLChanged      Doubt = "ttl_changed"
	FirstDeleted    Doubt = "first_copy_deleted"
	LettersCut      Doubt = "dead_letters_cut"
	KeptTimestamp   Doubt = "kept_timestamp"
	RemovalsCut     Doubt = "removals_cut"
	RefusedNow      Doubt = "refused_now"
)

// Position is an offset in a stream, or in a partition of the target.
type Position struct {
	Place  int32
	Offset int64
}

// Finding is a fault, unless it has a doubt.
type Finding struct {
	Kind  Kind
	Doubt Doubt
	ID    string
	// Source and Target are where the original and the copy are. Other is the copy that this one repeats,
	// or should have come before. Each may be nil.
	Source, Target, Other *Position
	// Deleted counts the offsets from Source on, if the finding is about a range that is gone.
	Deleted int64
}

func (f Finding) unless(possible bool, doubt Doubt) Finding {
	if possible {
		f.Doubt = cmp.Or(f.Doubt, doubt)
	}
	return f
}

func (r *Row) source() *Position { return &Position{r.Stream, r.Source} }
func (r *Row) target() *Position { return &Position{r.Partition, r.Offset} }

// Counts are the records that are as they should be, or need not be yet.
type Counts struct {
	Source int64 `json:"source_records"`
	Target int64 `json:"target_records"`

	Copied       int64 `json:"copied"`
	Duplicates   int64 `json:"duplicates"`
	DeadLettered int64 `json:"dead_lettered"`
	Pending      int64 `json:"not_yet_copied"`
	Earlier      int64 `json:"before_since"`

	// These are among the copies.
	AfterTTL       int64 `json:"passed_after_ttl"`
	AfterRemoval   int64 `json:"passed_after_removal"`
	AllowedRepeats int64 `json:"allowed_repeats"`
	// EitherSource counts those with equal originals in several streams. They have no one order to keep.
	EitherSource int64 `json:"from_either_source"`
}

// Report is the outcome of a comparison.
type Report struct {
	Counts
	Faults map[Kind]int64
	Doubts map[Doubt]int64
	// Findings has the first of each kind of fault, and then of each doubt, by their positions.
	Findings []Finding
	// LatestDoubt is the time of the latest record that is in doubt.
	LatestDoubt int64

	listed map[list][]Finding
}

// list names the findings that share a limit: the faults of a kind, or those with a doubt.
type list struct {
	kind  Kind
	doubt Doubt
}

func (c *Comparison) add(finding Finding, row *Row) {
	r := &c.report
	name := list{doubt: finding.Doubt}
	switch {
	case finding.Doubt == "":
		name.kind = finding.Kind
		r.Faults[finding.Kind]++
	case finding.Target != nil && c.setup.Since > 0 && row.Time < c.setup.Since:
		return
	default:
		r.Doubts[finding.Doubt]++
		r.LatestDoubt = max(r.LatestDoubt, row.Time)
	}
	r.listed[name] = append(r.listed[name], finding)
	if len(r.listed[name]) > 2*c.setup.Limit {
		r.listed[name] = earliest(r.listed[name], c.setup.Limit)
	}
}

func (r *Report) finish(limit int) {
	for _, findings := range r.listed {
		r.Findings = append(r.Findings, earliest(findings, limit)...)
	}
	slices.SortFunc(r.Findings, compareFindings)
	r.listed = nil
}

func earliest(findings []Finding, limit int) []Finding {
	slices.SortFunc(findings, compareFindings)
	return findings[:min(len(findings), limit)]
}

func compareFindings(a, b Finding) int {
	at, other := cmp.Or(a.Target, a.Source), cmp.Or(b.Target, b.Source)
	return cmp.Or(cmp.Compare(a.Doubt, b.Doubt), cmp.Compare(slices.Index(Kinds, a.Kind), slices.Index(Kinds, b.Kind)),
		cmp.Compare(at.Place, other.Place), cmp.Compare(at.Offset, other.Offset))
}
