//go:build integration

package chaos

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/seenlog/seenlog/integration/chaos/history"
)

// patience bounds each wait for something that must happen.
const patience = 90 * time.Second

// process is one start of a replica.
type process struct {
	spec    replicaSpec
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	exited  chan struct{}
	journal journalReader
	logPath string

	// nextJob is, by worker, the first job that is not acknowledged.
	nextJob [jobWorkers]uint32
}

// fleet is the running replicas, and all that they and their predecessors journaled.
// It belongs to the test's goroutine.
type fleet struct {
	t        *testing.T
	clock    clock
	dir      string
	replicas []*process
	started  uint16

	events []history.Event
	// answered counts the Adds, Removes and Contains that succeeded.
	answered int
	// worked holds the IDs whose work has succeeded.
	worked map[uint32]bool
}

// startFleet starts three replicas. One packs its records, and one gives up on
// Kafka sooner than many a fault ends.
func startFleet(t *testing.T, spec replicaSpec) *fleet {
	f := &fleet{t: t, clock: spec.Clock, dir: t.ArtifactDir(), worked: map[uint32]bool{}}
	packed, hasty := spec, spec
	packed.Packed, hasty.Timeout = true, 3*time.Second
	for _, spec := range []replicaSpec{spec, packed, hasty} {
		f.replicas = append(f.replicas, f.start(spec))
	}
	return f
}

func (f *fleet) start(spec replicaSpec) *process {
	f.started++
	spec.Process = f.started
	name := filepath.Join(f.dir, clientID(spec.Process))
	p := &process{spec: spec, exited: make(chan struct{}), logPath: name + ".log"}
	for i := range p.nextJob {
		p.nextJob[i] = spec.FirstJob + uint32(i)
	}

	journal := must(os.Create(name + ".journal"))(f.t)
	defer journal.Close()
	log := must(os.Create(p.logPath))(f.t)
	defer log.Close()
	p.journal.file = must(os.Open(journal.Name()))(f.t)

	p.cmd = exec.Command(must(os.Executable())(f.t))
	p.cmd.Env = append(os.Environ(), replicaVariable+"="+string(must(json.Marshal(spec))(f.t)))
	p.cmd.Stdout, p.cmd.Stderr = journal, log
	p.stdin = must(p.cmd.StdinPipe())(f.t)
	check(f.t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // ProcessState has the outcome
	}()
	f.t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // most have ended
		<-p.exited
		p.journal.file.Close()
	})
	return p
}

// replace kills a replica and starts its successor, which is handed the jobs
// that were not acknowledged.
func (f *fleet) replace(p *process) {
	check(f.t, p.cmd.Process.Kill())
	<-p.exited
	f.read(p)
	spec := p.spec
	spec.FirstJob = slices.Min(p.nextJob[:]) / jobWorkers * jobWorkers
	f.replicas[slices.Index(f.replicas, p)] = f.start(spec)
}

// stop ends the replicas cleanly.
func (f *fleet) stop() {
	for _, p := range f.replicas {
		p.stdin.Close()
	}
	for _, p := range f.replicas {
		select {
		case <-p.exited:
		case <-time.After(patience):
			f.abort("the replicas to stop")
		}
		if !p.cmd.ProcessState.Success() {
			f.t.Errorf("process %d did not stop cleanly: %s", p.spec.Process, p.report())
		}
		f.read(p)
	}
}

// await reads the journals until a condition holds.
func (f *fleet) await(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		for _, p := range f.replicas {
			select {
			case <-p.exited:
				f.t.Fatalf("process %d died while we waited for %s: %s", p.spec.Process, what, p.report())
			default:
				f.read(p)
			}
		}
		if holds() {
			return
		}
		if time.Now().After(deadline) {
			f.abort(what)
		}
	}
}

// awaitRecovery returns the time by which every replica had written to and read
// from every partition of both state topics, starting no earlier than since.
func (f *fleet) awaitRecovery(from string, since time.Duration) (recovered time.Duration) {
	f.t.Helper()
	type probe struct {
		process uint16
		kind    history.Kind
	}
	succeeded := map[probe]bool{}
	next := len(f.events)
	for _, p := range f.replicas {
		_, _ = fmt.Fprintln(p.stdin) // await reports a process that died
	}
	f.await("the replicas to recover from "+from, func() bool {
		for _, e := range f.events[next:] {
			p := probe{e.Process, e.Kind}
			if (e.Kind == history.SetSynced || e.Kind == history.LeasesSynced) && e.Began >= since && !succeeded[p] {
				succeeded[p], recovered = true, max(recovered, e.At)
			}
		}
		next = len(f.events)
		return len(succeeded) == 2*len(f.replicas)
	})
	return recovered
}

// abort ends a run that hangs, with each replica's goroutines in its log.
func (f *fleet) abort(awaited string) {
	f.t.Helper()
	for _, p := range f.replicas {
		f.t.Logf("process %d: %s", p.spec.Process, p.logTail())
		if p.cmd.Process.Signal(syscall.SIGQUIT) == nil {
			_ = p.cmd.Process.Signal(syscall.SIGCONT) // it may have ended already
			<-p.exited
		}
	}
	f.t.Fatalf("waited %v for %s; -artifacts keeps the logs, which end in stack traces", patience, awaited)
}

func (f *fleet) read(p *process) {
	events := must(p.journal.next())(f.t)
	f.events = append(f.events, events...)
	for _, e := range events {
		switch e.Kind {
		case history.Add, history.Remove, history.Contains:
			if e.Result == history.True || e.Result == history.False {
				f.answered++
			}
		case history.Work:
			if e.Result == history.True || e.Result == history.TrueLate {
				f.worked[e.Key] = true
			}
		case history.Answer:
			if e.Key < firstEvent && e.Result != history.Unstored {
				p.nextJob[e.Key%jobWorkers] = e.Key + jobWorkers
			}
		}
	}
}

func (p *process) report() string {
	return fmt.Sprintf("%v\n%s", p.cmd.ProcessState, p.logTail())
}

func (p *process) logTail() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-4<<10):])
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must takes a call's results, and returns a function that yields its value or ends the test.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
