package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/record"
)

// Consent is what an operator has allowed a replica to change.
type Consent struct {
	TakeOver     bool // the group, the sources and the target
	AllowRepeats bool // what makes the window's IDs useless
}

// Agree compares the journal's settings with a replica's, and names each difference that needs consent.
// Anyone may raise the TTL, and add a source.
func Agree(found, ours record.Settings, consent Consent) error {
	const takeOver = "give --shared-state (TakeOver)"
	var faults []error
	refuse := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	if found.ClaimsID != ours.ClaimsID {
		refuse("it was deleted, and the IDs in it are lost, though a state directory may still hold some; " +
			"to go on with an empty window, name a new --topic and state directory, and give --allow-repeats (AllowRepeats)")
	}
	if found.Rule != ours.Rule && !consent.AllowRepeats {
		refuse("its IDs were read from %s, and this replica reads %s, so no earlier event would be recognised; "+
			"go back to that rule, or stop all replicas and give --allow-repeats (AllowRepeats) once", found.Rule, ours.Rule)
	}
	if consent.TakeOver {
		return errors.Join(faults...)
	}
	if found.Group != ours.Group {
		refuse("it belongs to the group %q, which copies %q; name a topic of this relay's own, "+
			"or %s if that group has stopped for good and this one takes over its IDs", found.Group, found.Sources, takeOver)
	} else if slices.ContainsFunc(found.Sources, func(s string) bool { return !slices.Contains(ours.Sources, s) }) {
		refuse("its relay copies %q, and this replica only %q; name them all, or %s to go on without the others", found.Sources, ours.Sources, takeOver)
	}
	if found.Target != ours.Target {
		refuse("its IDs are those of the copies in %q, so %q would never get those events; name that target, or a new --group and --topic "+
			"to copy everything again, or %s to go on from here", found.Target, ours.Target, takeOver)
	} else if found.TargetID != ours.TargetID {
		refuse("the target %q was deleted, and its copies with it, but their IDs still count as seen; "+
			"name a new --group and --topic to copy everything again, or %s once to go on from here", found.Target, takeOver)
	}
	return errors.Join(faults...)
}

// Unchanged names each setting in which a replica differs from the journal, with or without consent. Shards is 0 if it names no number.
func Unchanged(found, ours record.Settings, shards int32) error {
	var faults []error
	compare := func(name string, its, given any) {
		if its, given := fmt.Sprint(its), fmt.Sprint(given); its != given {
			faults = append(faults, fmt.Errorf("its relay has the %s %s, not %s", name, its, given))
		}
	}
	compare("group", found.Group, ours.Group)
	compare("sources", found.Sources, ours.Sources)
	compare("target", found.Target, ours.Target)
	compare("target's topic ID", found.TargetID, ours.TargetID)
	compare("ID rule", found.Rule, ours.Rule)
	compare("partition count", found.Shards, cmp.Or(shards, found.Shards))
	compare("TTL", time.Duration(found.TTL)*time.Millisecond, time.Duration(ours.TTL)*time.Millisecond)
	return errors.Join(faults...)
}

// HistoryAfter returns the history of the TTL once a replica has set one at a time.
func HistoryAfter(found record.Settings, ttl int64, now time.Time) record.TTLHistory {
	was := found.TTLs
	if found.Revision == 0 || ttl == found.TTL {
		return was
	}
	return record.TTLHistory{Shortest: min(cmp.Or(was.Shortest, found.TTL), ttl), Longest: max(was.Longest, found.TTL, ttl), ChangedAt: now.UnixMilli()}
}

// Supersede returns an error if another replica has changed the settings so that a running one must stop.
func Supersede(was, now record.Settings) error {
	switch {
	case was.Group != now.Group:
		return fmt.Errorf("the group %q has taken over", now.Group)
	case was.Rule != now.Rule:
		return fmt.Errorf("another replica now reads IDs from %s", now.Rule)
	case was.Target != now.Target || was.TargetID != now.TargetID:
		return fmt.Errorf("another replica now copies to a new topic %q", now.Target)
	case slices.ContainsFunc(was.Sources, func(s string) bool { return !slices.Contains(now.Sources, s) }):
		return fmt.Errorf("another replica now copies only %q", now.Sources)
	}
	return nil
}
