package history

import "time"

// outages returns, by process, the times of at least a given length that hold no
// whole successful Sync of one kind. Each process's last has no end.
func outages(events []Event, sync Kind, atLeast time.Duration) map[uint16][]span {
	found := map[uint16][]span{}
	lastBegan := map[uint16]time.Duration{}
	for _, e := range events {
		if _, known := lastBegan[e.Process]; !known {
			lastBegan[e.Process] = e.At
		}
		if e.Kind != sync {
			continue
		}
		if since := lastBegan[e.Process]; e.At-since >= atLeast {
			found[e.Process] = append(found[e.Process], span{since, e.At})
		}
		lastBegan[e.Process] = e.Began
	}
	for process, since := range lastBegan {
		found[process] = append(found[process], span{since, Never})
	}
	return found
}

// Pauses returns, for each fault, the longest time around it in which a replica
// that lived on had no successful Sync of one of its repositories.
func Pauses(events []Event, faults []Fault) []time.Duration {
	pauses := make([]time.Duration, len(faults))
	for _, sync := range []Kind{SetSynced, LeasesSynced} {
		for _, spans := range outages(events, sync, 0) {
			for _, outage := range spans {
				for i, f := range faults {
					if outage.to != Never && outage.overlaps(span{f.Start, f.Recovered}) {
						pauses[i] = max(pauses[i], outage.to-outage.from)
					}
				}
			}
		}
	}
	return pauses
}
