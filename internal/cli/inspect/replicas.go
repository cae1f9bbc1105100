package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
	"github.com/seenlog/seenlog/internal/window"
)

const (
	// Each replica that runs announces itself twice within runningTime, or else within runningOffsets.
	runningTime    = 3 * protocol.AnnounceInterval
	runningOffsets = 4 * protocol.AnnounceOffsets
	// firstStep is how many offsets the search reads first. Each step is four times the last.
	firstStep = 1 << 12
	// maxReplicas bounds the writers that the search remembers. The latest stay.
	maxReplicas = 1 << 14
)

// Replicas are the distinct settings of the replicas that last ran on a topic, the latest first.
// There are none if only tools, Camel or the second release wrote to it.
type Replicas []broadcast.Replica

// presence is what one replica's announcements show.
type presence struct {
	settings    broadcast.Replica
	first, last int64 // offsets
	lastAt      time.Time
}

// roll holds the replicas by their writers.
type roll map[uint64]presence

func (r roll) take(rec *broadcast.Record) {
	p, known := r[rec.Token.Writer]
	if !known && len(r) == maxReplicas {
		r.dropOlderHalf()
	}
	if !known || rec.Offset < p.first {
		p.first = rec.Offset
	}
	if !known || rec.Offset > p.last {
		p.settings, p.last, p.lastAt = *rec.Replica, rec.Offset, rec.Time
	}
	r[rec.Token.Writer] = p
}

func (r roll) dropOlderHalf() {
	middle := r.latestFirst()[len(r)/2].last
	maps.DeleteFunc(r, func(_ uint64, p presence) bool { return p.last <= middle })
}

func (r roll) latestFirst() []presence {
	return slices.SortedFunc(maps.Values(r), func(a, b presence) int { return cmp.Compare(b.last, a.last) })
}

// current leaves out the replicas that had stopped before the latest began, as in a restart with new settings.
func (r roll) current() (found Replicas) {
	all := slices.DeleteFunc(r.latestFirst(), func(p presence) bool { return p.settings == broadcast.Replica{} })
	for _, p := range all {
		overlaps := p.last >= all[0].first && all[0].lastAt.Sub(p.lastAt) < runningTime
		alike := func(other broadcast.Replica) bool {
			other.Held = p.settings.Held
			return other == p.settings
		}
		if overlaps && !slices.ContainsFunc(found, alike) {
			found = append(found, p.settings)
		}
	}
	return found
}

// FindReplicas reads partition 0 backwards, in steps, until it has the last announcements.
// far says that they, or the start, were so far back that a [Restate] would pay.
func FindReplicas(ctx context.Context, topic *broadcast.Topic) (found Replicas, far bool, err error) {
	starts, err := topic.Starts(ctx)
	if err != nil {
		return nil, false, err
	}
	ends, err := topic.Ends(ctx)
	if err != nil {
		return nil, false, err
	}
	heard, from, to := roll{}, slices.Clone(ends), slices.Clone(ends)
	for step := int64(firstStep); to[0] > starts[0]; step *= 4 {
		from[0] = max(starts[0], to[0]-step)
		var oldest time.Time
		err := topic.Read(ctx, from, to, func(records []broadcast.Record) error {
			for i := range records {
				rec := &records[i]
				if oldest.IsZero() && rec.Partition == 0 {
					oldest = rec.Time
				}
				if rec.Replica != nil {
					heard.take(rec)
				}
			}
			return nil
		})
		if err != nil {
			return nil, false, err
		}
		if heard.reachesBack(from[0], oldest) {
			break
		}
		to[0] = from[0]
	}
	last := starts[0]
	if len(heard) > 0 {
		last = heard.latestFirst()[0].last
	}
	return heard.current(), ends[0]-last > runningOffsets, nil
}

// reachesBack reports whether a search that has come to an offset and a time has heard all who ran beside the latest.
func (r roll) reachesBack(offset int64, at time.Time) bool {
	if len(r) == 0 {
		return false
	}
	latest := r.latestFirst()[0]
	return latest.last-offset >= runningOffsets || !at.IsZero() && latest.lastAt.Sub(at) >= runningTime
}

// Disagree reports whether the replicas have different windows.
func (r Replicas) Disagree() bool {
	return slices.ContainsFunc(r, func(other broadcast.Replica) bool { return !other.SameWindow(r[0]) })
}

// OnDisk reports whether any replica has a state directory, so that no capacity ends the widest window.
func (r Replicas) OnDisk() bool {
	return slices.ContainsFunc(r, func(replica broadcast.Replica) bool { return replica.OnDisk })
}

// Whole reports whether the window to go by has every ID: no capacity is given, and none is announced as a limit.
func (r Replicas) Whole(givenCapacity *int) bool {
	return givenCapacity == nil && (len(r) == 0 || r.OnDisk())
}

// Window returns the capacity and the TTL to go by: those that are given, or else
// the widest that the replicas have, or else the defaults.
func (r Replicas) Window(givenCapacity *int, givenTTL *time.Duration) (capacity int, ttl time.Duration) {
	for i, replica := range r {
		capacity = max(capacity, replica.Capacity)
		if i == 0 || replica.TTL == 0 || ttl != 0 && replica.TTL > ttl {
			ttl = replica.TTL
		}
	}
	if givenCapacity != nil {
		capacity = *givenCapacity
	}
	if givenTTL != nil {
		ttl = *givenTTL
	}
	return cmp.Or(capacity, window.DefaultCapacity), ttl
}

// String lists the settings.
func (r Replicas) String() string {
	words := make([]string, len(r))
	for i, replica := range r {
		words[i] = fmt.Sprintf("%s, with a lease term of %v", DescribeWindow(replica), replica.LeaseTerm)
	}
	return strings.Join(words, "; and ")
}

// DescribeWindow words what limits a replica's window.
func DescribeWindow(replica broadcast.Replica) string {
	room := fmt.Sprint("a capacity of ", replica.Capacity)
	if replica.OnDisk {
		room = "a state directory"
	}
	if replica.TTL == 0 {
		return room + " and no TTL"
	}
	return fmt.Sprintf("%s and a TTL of %v", room, replica.TTL)
}
