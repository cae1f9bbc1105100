package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/internal/cli/supervise"
	"github.com/seenlog/seenlog/repository"
)

// The exit codes of run lie above those that commands use. The last four are as in timeout(1).
const (
	exitUnmarked    = 123 // the command succeeded, and its ID may not be stored
	exitKilled      = 124 // the command was killed, for want of a lease
	exitNotRun      = 125 // seenlog failed before it started the command
	exitCannotStart = 126
	exitNotFound    = 127
)

// jobRetention is that of a topic that run creates. With the usual week, a job that is tried each day
// under the ID of its month would run four times.
const jobRetention = 400 * 24 * time.Hour

type runCmd struct {
	ID            string   `arg:"" name:"id" help:"The job's ID, such as report-2026-03-01."`
	Command       []string `arg:"" help:"After --, the program and its arguments. No shell reads them."`
	DuplicateCode uint8    `default:"122" help:"The exit code if the ID is marked already; 0 makes that a success."`
	Quiet         bool     `short:"q" help:"Say nothing of a duplicate."`
	toolRepositoryFlags
}

func (*runCmd) Help() string {
	return `Holds the ID's lease while the command runs, and marks the ID if it exits with 0. Any other run of that ID waits meanwhile, and takes over if this one fails or dies. Signals and the exit code are passed on; without a terminal, SIGHUP, SIGINT, SIGQUIT and SIGTERM go to the command's whole process group. A command that answers a signal by exiting with 0 has succeeded. A placeholder such as null or undefined is refused as an ID.

A state topic that run creates keeps IDs for 400 days, and one that forgets sooner is refused. To remember for another time, give --ttl.

The command and its descendants are killed when seenlog is killed, before a lease that cannot be renewed ends, and 2 s after the command fails. That cannot reach another user's processes, work handed to docker or ssh, a suspended machine, or on macOS a process that leaves its group. The command runs again if seenlog dies between its success and the mark. Run is tested only on Linux, and refused on Windows.

Its own exit codes are 122 for a duplicate, 123 if the command succeeded but the mark is in doubt (settle that with add), 124 if it killed the command, and 125 to 127 if the command did not start.

Example:

	seenlog run -b localhost:9092 -t seen-reports "report-$(date +%F)" -- send-report --to finance`
}

func (c *runCmd) Run(ctx context.Context, con *console, line *kong.Context) error {
	if err := supervise.Check(); err != nil {
		return fmt.Errorf("run: %w", err)
	}
	args, err := c.commandArgs(line.Args)
	if err != nil {
		return err
	}
	if err := refusePlaceholders(c.ID); err != nil {
		return err
	}
	if _, given := lastOfEach(c.TopicConfig)["retention.ms"]; !given && !c.hasTTL() {
		c.TopicConfig = append(c.TopicConfig, keyValue{"retention.ms", fmt.Sprint(jobRetention.Milliseconds())})
	}
	store, closeStore, err := c.openStore(ctx, con, c.checkMemory)
	if err != nil {
		return err
	}
	defer closeStore()

	ran, err := c.runOnce(ctx, con, store, args)
	if ran || err != nil {
		return err
	}
	if !c.Quiet {
		con.notef("%s is a duplicate, so the command was not run", printable(c.ID))
	}
	return runError{code: int(c.DuplicateCode)}
}

func (c *runCmd) hasTTL() bool { return c.TTL != nil && *c.TTL != 0 }

// checkMemory refuses a topic that forgets sooner than the one that run would have created, unless --ttl says how long to remember.
func (c *runCmd) checkMemory(window *toolWindow) error {
	if c.hasTTL() {
		return nil
	}
	wanted := jobRetention
	if chosen, limited := inspect.RetentionToCreate(lastOfEach(c.TopicConfig)).Retention(); limited {
		wanted = min(wanted, chosen)
	}
	memory, fix := wanted, ""
	if retention, limited := window.settings.Retention(); limited && retention < memory {
		memory, fix = retention, raiseRetention(wanted)
	}
	if ttl := window.flags.over(window.replicas).TTL; ttl > 0 && ttl < wanted {
		memory, fix = min(memory, ttl), "give jobs a --topic of their own, since this one's replicas have a TTL"
	}
	if memory == wanted {
		return nil
	}
	return usageErrorf("topic %s remembers an ID for only %v, after which its job would run again; accept that with --ttl %[2]v, or %s",
		printable(c.Topic), memory, fix)
}

// commandArgs insists on the "--". Without it an unset variable would make the program the
// ID, and the command's flags would pass for ours.
func (c *runCmd) commandArgs(line []string) ([]string, error) {
	afterDashes := 0
	if i := slices.Index(line, "--"); i >= 0 {
		afterDashes = len(line) - i - 1
	}
	switch {
	case c.ID == "":
		return nil, errors.New("the ID is empty")
	case afterDashes == len(c.Command):
		return c.Command, nil
	case afterDashes == len(c.Command)+1 && c.Command[0] == "--" && len(c.Command) > 1: // -- -ID -- COMMAND
		return c.Command[1:], nil
	}
	return nil, errors.New("give one ID, then --, then the command")
}

// runOnce reports whether it won the ID.
func (c *runCmd) runOnce(ctx context.Context, con *console, store idStore, args []string) (bool, error) {
	// A signal ends the wait for the lease. Once the command is to start, signals are the command's.
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWaiting()
	ignoreSignals := context.AfterFunc(ctx, stopWaiting)

	var (
		job       *supervise.Job
		succeeded bool
	)
	ran, err := store.Do(waiting, repository.FitID(c.ID), func(lease context.Context) (err error) {
		supervise.Notify(signals)
		if !ignoreSignals() {
			return ctx.Err()
		}
		job, err = supervise.Start(supervise.Command{
			Args: args, Stdin: con.in, Stdout: con.out, Stderr: con.rawErr, Signals: signals,
			Term: c.LeaseTerm, Remaining: func() time.Duration { return repository.LeaseRemaining(lease) },
		})
		if err != nil {
			return err
		}
		err = outcomeOf(job.Wait())
		succeeded = err == nil
		return err
	})
	if job != nil {
		job.Close(err == nil)
	}
	if succeeded && err != nil {
		return true, runError{exitUnmarked, fmt.Errorf(`the command succeeded, but it may be run again unless you mark its ID with "seenlog add": %w`, err)}
	}
	return ran, err
}

func outcomeOf(code int, err error) error {
	switch {
	case errors.Is(err, supervise.ErrNotFound):
		return runError{exitNotFound, err}
	case errors.Is(err, supervise.ErrCannotStart):
		return runError{exitCannotStart, err}
	case err != nil:
		return runError{exitKilled, fmt.Errorf("%w; its ID is not marked", err)}
	case code != 0:
		return runError{code: code}
	}
	return nil
}

// runExitCode is exitCode for run, whose own failures must not pass for the command's.
func (c *console) runExitCode(ctx context.Context, err error) int {
	if final, ok := errors.AsType[runError](err); ok {
		if final.err != nil {
			c.report(final.err)
		}
		return final.code
	}
	code := c.exitCode(ctx, err)
	if code != exitOK && code < exitSignal {
		return exitNotRun
	}
	return code
}

// runError is an exit code of run that no signal changes, with the error to report, if any.
type runError struct {
	code int
	err  error
}

func (f runError) Error() string { return fmt.Sprint("exit code ", f.code) }
