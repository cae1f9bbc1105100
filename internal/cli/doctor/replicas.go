package doctor

import (
	"fmt"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/inspect"
)

// checkReplicas also settles the window that the other checks go by.
func (e *exam) checkReplicas(replicas inspect.Replicas) {
	const check = "replicas"
	s := &e.setup
	s.Capacity, s.TTL = replicas.Window(s.GivenCapacity, s.GivenTTL)
	s.OnDisk = replicas.Whole(s.GivenCapacity)
	assumed := inspect.DescribeWindow(broadcast.Replica{Capacity: s.Capacity, TTL: s.TTL, OnDisk: s.OnDisk})
	defer e.reportDir(replicas)
	switch {
	case len(replicas) == 0 && s.GivenCapacity != nil:
		e.ok(check, "no replica has announced its window, so the checks go by %s", assumed)
	case len(replicas) == 0:
		e.add(check, Unknown, "no replica has announced its window, so the checks go by that of filter, run and add: "+assumed,
			"if Camel or an earlier release uses the topic, give its --capacity and --ttl")
	case replicas.Disagree():
		e.add(check, Fault, fmt.Sprintf("the replicas disagree, so a copy that one drops can get through another: they have %s", replicas),
			"give them one TTL, and each a state directory (Dir, --state-dir) or else one capacity; during a rolling change, run doctor again two minutes after it")
	case !replicas[0].SameWindow(broadcast.Replica{Capacity: s.Capacity, TTL: s.TTL, OnDisk: s.OnDisk}):
		e.add(check, Warning, fmt.Sprintf("the replicas have %s, but the flags make the checks go by %s", replicas, assumed),
			"leave out --capacity and --ttl to check the replicas as they are")
	default:
		e.ok(check, "the replicas have %s", replicas)
	}
}

func (e *exam) reportDir(replicas inspect.Replicas) {
	for _, replica := range replicas {
		if held := replica.Held; replica.OnDisk {
			e.report.Dir = &DirReport{held.IDs, held.Bytes, held.Oldest.Seconds()}
			e.ok("state-dir", "as last announced, it holds %d IDs in %d bytes, and the oldest is %v old", held.IDs, held.Bytes, held.Oldest.Round(time.Second))
			return
		}
	}
}
