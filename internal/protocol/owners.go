package protocol

import (
	"slices"

	"github.com/seenlog/seenlog/internal/record"
)

// maxOwners bounds the announcements that are remembered.
const maxOwners = 4096

// Announce always uses partition 0, so that of two announcers the later reads the earlier.
func (c *Replica) Announce(owner record.Owner) *Call {
	k := c.newCall(1)
	k.writes[0].action, k.owner = record.Marker, &owner
	c.submitTo(0, &k.writes[0])
	return k
}

func (c *Replica) noteOwner(owner *record.Owner) {
	if owner == nil {
		return
	}
	if len(c.owners) == maxOwners { // those that still run will soon announce again
		clear(c.owners)
	}
	c.owners[*owner] = struct{}{}
}

// OtherGroups returns, in order, the other groups that have announced themselves in an owner's scope.
func (c *Replica) OtherGroups(own record.Owner) (groups []string) {
	for owner := range c.owners {
		if owner.Scope == own.Scope && owner != own {
			groups = append(groups, owner.Group)
		}
	}
	slices.Sort(groups)
	return groups
}
