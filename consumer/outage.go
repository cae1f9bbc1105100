//go:build cgo

package consumer

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// reconnectMs bounds the pause between a client's tries to connect. librdkafka's own is 10 s.
	reconnectMs = 1000
	// heartbeatMs is how long a member may take to hear of a rebalance. librdkafka's own is 3 s,
	// for which a member that rejoins before its group's leader would keep that one waiting.
	heartbeatMs = 1000
)

// brokerLed reports whether the brokers set the heartbeat and the session, and librdkafka refuses both settings.
func (s *settings) brokerLed() bool {
	return strings.EqualFold(strings.TrimSpace(fmt.Sprint(s.base["group.protocol"])), "consumer")
}

// silence measures for how long the brokers have not answered.
type silence struct {
	patience time.Duration             // 0 if it is never too long
	since    atomic.Pointer[time.Time] // nil once it has been found too long
}

func (s *silence) end() { s.since.Store(new(time.Now())) }

// tooLong reports true once in each outage.
func (s *silence) tooLong() bool {
	since := s.since.Load()
	return s.patience > 0 && since != nil && time.Since(*since) > s.patience && s.since.CompareAndSwap(since, nil)
}

// silencePatience ends just before the client's session would. It is 0 where the client keeps its
// place by itself, and where the session is too short to be worth it or to be told from slow answers.
func (s *settings) silencePatience() time.Duration {
	const margin, shortest = 2 * time.Second, 4 * time.Second
	patience := s.baseDuration("session.timeout.ms", 45*time.Second) - s.baseDuration("heartbeat.interval.ms", heartbeatMs*time.Millisecond) - margin
	if instance := s.base["group.instance.id"]; instance != nil && instance != "" || s.brokerLed() || patience < shortest {
		return 0
	}
	return patience
}

// keepMemberID starts a rejoin before an outage outlasts the session.
//
// librdkafka forgets its member ID when the session times out, and joins as a stranger. But a
// coordinator that restarts remembers the old member, and holds up the rebalance for another whole
// session in case it returns. While the client is rejoining, it does not time its session.
func (s *session) keepMemberID() {
	if !s.silence.tooLong() || len(s.partitions) == 0 && !s.member.Load() {
		return
	}
	s.settings.logger.Warn().Dur("silence", s.silence.patience).Msg("the brokers do not answer; will rejoin the group when they do")
	var err error
	if s.client.GetRebalanceProtocol() == "COOPERATIVE" { // it rejoins only for another subscription
		err = s.client.Subscribe("^$", s.rebalance)
	}
	if err == nil {
		err = s.client.SubscribeTopics(s.settings.topics(), s.rebalance)
	}
	if err != nil {
		s.settings.logger.Warn().Err(err).Msg("cannot subscribe again; rejoining")
		s.end()
	}
}
