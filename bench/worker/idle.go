package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/repository"
)

// idle charges one open replica with all the CPU time of this process, in percent of a core.
func (w *worker) idle(ctx context.Context) (load.Turn, error) {
	repo, err := w.open(ctx)
	return func(context.Context, int) (load.Sample, error) {
		began := time.Now()
		before, errBefore := cpuTime()
		time.Sleep(w.Length)
		after, errAfter := cpuTime()
		if state := repo.Stats().State; state != repository.StateLive {
			return load.Sample{}, fmt.Errorf("the replica is %s", state)
		}
		return load.Sample{Value: 100 * (after - before).Seconds() / time.Since(began).Seconds()}, errors.Join(errBefore, errAfter)
	}, err
}

func cpuTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
