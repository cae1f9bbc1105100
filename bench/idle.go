package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/seenlog/seenlog/repository"
)

// idle charges one open replica with all the CPU time of this process, which
// does nothing else meanwhile. Turns are long, to take in the periodic probes.
func idle(ctx context.Context, t *trial) error {
	replicas, err := t.openSeenlog(ctx, t.seenlogConfig(false), 1)
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // or the runtime would tidy up after earlier rows in our time
	_, err = t.alternate(ctx, percentOfCore, contender{"seenlog", ours, ready(func(ctx context.Context, _ int) (sample, error) {
		began := time.Now()
		before, errBefore := cpuTime()
		select {
		case <-ctx.Done():
			return sample{}, ctx.Err()
		case <-time.After(3 * t.length):
		}
		after, errAfter := cpuTime()
		if state := replicas[0].Stats().State; state != repository.StateLive {
			return sample{}, fmt.Errorf("the replica is %s", state)
		}
		return sample{value: 100 * (after - before).Seconds() / time.Since(began).Seconds()}, errors.Join(errBefore, errAfter)
	})})
	return err
}

func cpuTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
