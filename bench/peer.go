package main

import (
	"context"
	"runtime"
	"time"

	"github.com/seenlog/seenlog/integration/camel"
)

// patience bounds a wait for something that should take moments.
const patience = time.Minute

// reachPeer asks the peer only once Add has returned, since a spinning reader
// would take a core from the broker. The figures are thus upper bounds.
func reachPeer(ctx context.Context, t *trial) error {
	_, err := t.alternate(ctx, idsPerSecond,
		contender{"seenlog", ours, func(ctx context.Context) (turn, error) {
			replicas, err := t.openSeenlog(ctx, t.seenlogConfig(false), 2)
			if err != nil {
				return nil, err
			}
			return load{1, 1}.drive(t.length, oneByOne(func(ctx context.Context, id string) (bool, error) {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				first, err := replicas[0].Add(ctx, id)
				for seen := false; err == nil && !seen; runtime.Gosched() {
					seen, err = replicas[1].Contains(ctx, id)
				}
				return first, err
			})), nil
		}},
		t.camelReaching("Camel", nil), t.camelReaching("Camel, tuned", tunedProducer()))
	return err
}

func (t *trial) camelReaching(name string, producer map[string]string) contender {
	return t.camelContender(name, func(ctx context.Context, jvm *camel.JVM) (turn, error) {
		replicas, err := t.openCamel(ctx, jvm, producer, 2)
		if err != nil {
			return nil, err
		}
		return driveCamel(replicas[0], camel.Load{Threads: 1, Duration: t.length, Peer: replicas[1]}), nil
	})
}
