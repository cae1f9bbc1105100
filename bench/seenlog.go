package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/seenlog/seenlog/bench/load"
)

// These are the places of seenlog's contenders in a row.
const (
	onLibrdkafka = iota
	onFranz
	asReleased

	drivers = 2
)

var driverNames = [drivers]string{"librdkafka", "franz-go"}

// seenlogs returns the contenders that do a job: one on each driver, and the release.
func (t *trial) seenlogs(job load.Job, others ...contender) []contender {
	franz := job
	franz.Franz = true
	return append([]contender{
		t.working("seenlog, "+driverNames[onLibrdkafka], ours, t.today, job),
		t.working("seenlog, "+driverNames[onFranz], ours, t.today, franz),
		t.working("seenlog as released", rival, t.released, job),
	}, others...)
}

// working is a contender in a process of its own. Without a program, it is left out.
func (t *trial) working(name string, side side, program string, job load.Job) contender {
	if program == "" {
		return contender{}
	}
	job.Profile = t.cpuProfile != ""
	return contender{name, side, func(ctx context.Context) (load.Turn, error) { return t.startWorker(ctx, program, job) }}
}

// startWorker fills in the job with the run's settings, and returns once the worker is ready. It ends with the trial.
func (t *trial) startWorker(ctx context.Context, program string, job load.Job) (load.Turn, error) {
	job.Brokers, job.Capacity, job.Length = t.kafka, cmp.Or(job.Capacity, t.capacity), cmp.Or(job.Length, t.length)
	job.Topics = make([]string, max(1, len(job.Topics)))
	for i := range job.Topics {
		job.Topics[i] = t.topicName()
	}

	child := exec.CommandContext(ctx, program)
	child.Stderr = os.Stderr
	stdin, errIn := child.StdinPipe()
	stdout, errOut := child.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	if err := child.Start(); err != nil {
		return nil, err
	}
	t.cleanUp.add(func() error { return errors.Join(stdin.Close(), child.Wait()) })

	requests, reports := json.NewEncoder(stdin), json.NewDecoder(stdout)
	ask := func(request any) (load.Sample, error) {
		var report load.Report
		if err := errors.Join(requests.Encode(request), reports.Decode(&report)); err != nil {
			return load.Sample{}, fmt.Errorf("the worker ended, for the reason above: %w", err)
		}
		return report.Sample, t.keepProfile(report.Profile)
	}
	_, err := ask(job)
	return func(_ context.Context, round int) (load.Sample, error) { return ask(round) }, err
}

// topics stands for so many state topics, which startWorker names.
func topics(count int) []string { return make([]string, count) }

func (r *rig) buildWorkers(ctx context.Context) error {
	log.Print("building the workers")
	dir, err := os.MkdirTemp("", "seenlog-bench-")
	if err != nil {
		return err
	}
	r.cleanUp.add(func() error { return os.RemoveAll(dir) })
	r.today = filepath.Join(dir, "today")
	commands := [][]string{{"go", "build", "-o", r.today, "./worker"}}
	if r.release != "" {
		// A copy of go.mod leads to the release instead of this checkout.
		r.released = filepath.Join(dir, "released")
		modfile := "-modfile=" + filepath.Join(dir, "go.mod")
		release, err := filepath.Abs(r.release)
		if err != nil {
			return err
		}
		commands = slices.Concat(commands, [][]string{
			{"cp", "go.mod", "go.sum", dir},
			{"go", "mod", "edit", modfile, "-replace=github.com/seenlog/seenlog=" + release},
			{"go", "build", modfile, "-mod=mod", "-tags=release", "-o", r.released, "./worker"},
		})
	}
	for _, args := range commands {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s (run it in bench/, as make bench does): %w\n%s", cmd, err, output)
		}
	}
	return nil
}

func (r *rig) keepProfile(raw []byte) error {
	if len(raw) == 0 {
		return nil
	}
	part, err := profile.ParseData(raw)
	if err == nil {
		r.profiles = append(r.profiles, part)
	}
	return err
}

func (r *rig) mergedProfile() ([]byte, error) {
	if len(r.profiles) == 0 {
		return nil, errors.New("no turn of seenlog's was profiled")
	}
	whole, err := profile.Merge(r.profiles)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = whole.Write(&file)
	return file.Bytes(), err
}
