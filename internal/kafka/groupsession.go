package kafka

import "time"

const (
	// DefaultHeartbeat is how long a member may take to hear of a rebalance. The clients' own is 3 s,
	// for which a member that rejoins before its group's leader would keep that one waiting.
	DefaultHeartbeat = time.Second
	// DefaultMaxPoll is Kafka's max.poll.interval.ms.
	DefaultMaxPoll = 5 * time.Minute

	kafkasSessionTimeout = 45 * time.Second
)

// Membership is what the user's settings say of a member's place in its group.
type Membership struct {
	// Session is 0 unless the user has set it.
	Session   time.Duration
	Heartbeat time.Duration
	// MaxPoll is how long a rebalance waits for the member.
	MaxPoll time.Duration
	// Static members keep their place over a restart.
	Static bool
	// BrokerLed is group.protocol=consumer, in which the brokers set the heartbeat and the session.
	BrokerLed bool
	// CommitsBehindJoin says that the member works on while it rejoins, and that its commits wait for that request.
	CommitsBehindJoin bool
}

// SessionTimeouts returns those to ask the brokers for, in turn. A group stands still until a dead
// member's session has ended, so the first ends with that member's leases. The others are for brokers
// with a higher group.min.session.timeout.ms, which they do not tell.
func (m Membership) SessionTimeouts() []time.Duration {
	switch {
	case m.Session > 0:
		return []time.Duration{m.Session}
	case m.Static: // it wants to outlast its restart
		return []time.Duration{kafkasSessionTimeout}
	}
	var timeouts []time.Duration
	for _, seconds := range []int{9, 10, 15, 20, 30, 45, 60} {
		if timeout := time.Duration(seconds) * time.Second; timeout >= 3*m.Heartbeat && timeout <= m.MaxPoll {
			timeouts = append(timeouts, timeout)
		}
	}
	if len(timeouts) == 0 {
		return []time.Duration{min(kafkasSessionTimeout, m.MaxPoll)}
	}
	return timeouts
}
