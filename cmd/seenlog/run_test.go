//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

func TestRunMarksOnlyASuccess(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	failed := topic.run(t, "run", "job", "--", "sh", "-c", "echo out; echo err >&2; exit 3")
	if want := (result{3, "out\n", "err\n"}); failed != want {
		t.Errorf("got %+v, want %+v", failed, want)
	}
	topic.run(t, "run", "job", "--", "sh", "-c", "kill -9 $$").expect(t, exitSignal+9, "")
	topic.run(t, "run", "job", "--", "no-such-program").expectFailure(t, exitNotFound, "no-such-program")
	topic.run(t, "run", "job", "--", writeFile(t, "")).expectFailure(t, exitCannotStart, "permission denied")
	topic.run(t, "run", "job", "--", "printf", "%s|", "$HOME; a,b", "", "--help", "--", "\xff").expect(t, exitOK, "$HOME; a,b||--help|--|\xff|")

	duplicate := topic.run(t, "run", "job", "--", "echo", "again")
	duplicate.expect(t, 122, "")
	duplicate.expectFailure(t, 122, "job is a duplicate")
	if r := topic.run(t, "run", "-q", "--duplicate-code=0", "job", "--", "echo", "again"); r != (result{}) {
		t.Errorf("got %+v", r)
	}
	seenlogWith(t.Context(), "input", topic.args("run", "--scope=other", "job", "--", "cat")...).expect(t, exitOK, "input")
	topic.run(t, "run", "--", "-job", "--", "echo").expect(t, exitOK, "\n")
}

func TestRunsOwnFailuresHaveOneCode(t *testing.T) {
	t.Parallel()
	for line, message := range map[string]string{
		"-t seen job -- true":                    "no brokers",
		"-t seen --no-such-flag job -- true":     "unknown flag",
		"-t seen job true -q":                    "then --",
		"-t seen -- echo true":                   "then --",
		"-t seen two words -- true":              "unexpected argument",
		"-t seen job --":                         "expected",
		"-t seen -b :1 --capacity=0 job -- true": "--capacity",
	} {
		seenlog(t, strings.Fields("run "+line)...).expectFailure(t, exitNotRun, message)
	}
	seenlog(t, "run", "-t", "seen", "", "--", "true").expectFailure(t, exitNotRun, "the ID is empty")
}

func expectLine(t *testing.T, from *bufio.Reader, want string) {
	t.Helper()
	if got, err := from.ReadString('\n'); strings.TrimSpace(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestRunPassesSignalsOn(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	// Under nohup the command would inherit an ignored SIGHUP, which a shell cannot trap. A caught one is not inherited.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, unix.SIGHUP)
	defer signal.Stop(hangUps)
	const script = `for s in HUP TERM USR1; do trap "echo $s" $s; done; trap 'exit 7' USR2; echo ready; while :; do sleep 0.05 & wait; done`
	process, stdout := startProcess(t, topic.args("run", "job", "--", "sh", "-c", script)...)
	lines := bufio.NewReader(stdout)
	expectLine(t, lines, "ready")
	for _, name := range []string{"TERM", "TERM", "HUP", "USR1", "USR2"} {
		if err := process.Process.Signal(unix.SignalNum("SIG" + name)); err != nil {
			t.Fatal(err)
		}
		if name != "USR2" {
			expectLine(t, lines, name)
		}
	}
	if code := exitCodeOf(process); code != 7 {
		t.Errorf("exit code %d", code)
	}
	topic.run(t, "contains", "-q", "job").expect(t, exitNo, "")
}

// The output ends only when the last process that has it is gone.
func TestRunEndsWhatAFailedCommandLeaves(t *testing.T) {
	t.Parallel()
	process, stdout := startProcess(t, newStateTopic(t).args("run", "job", "--", "sh", "-c", `(setsid sh -c 'sleep 60; echo survived' &); exit 1`)...)
	if rest, err := io.ReadAll(stdout); len(rest) > 0 || err != nil || exitCodeOf(process) != 1 {
		t.Errorf("got %q, %v and %v", rest, err, process.ProcessState)
	}
}

func TestRunLeavesWhatASuccessfulCommandLeaves(t *testing.T) {
	t.Parallel()
	gate := t.TempDir() + "/gate"
	const script = `(until [ -e "$0" ]; do sleep 0.05; done; echo survived) 2>&- &`
	process, stdout := startProcess(t, newStateTopic(t).args("run", "job", "--", "sh", "-c", script, gate)...)
	if code := exitCodeOf(process); code != exitOK {
		t.Errorf("exit code %d", code)
	}
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	expectLine(t, bufio.NewReader(stdout), "survived")
}

func TestRunSaysWhatAnOutageDid(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]struct {
		term string
		code int
	}{
		`echo started; sleep 60; echo survived`:                {"3s", exitKilled},
		`echo started; until [ -e "$0" ]; do sleep 0.05; done`: {"30s", exitUnmarked},
	} {
		t.Run(want.term, func(t *testing.T) {
			t.Parallel()
			broker, gate := kafkatest.New(t), t.TempDir()+"/gate"
			process, stdout := startProcess(t, "run", "-b", broker.Brokers()[0], "-t", "seen", "--timeout=3s", "--lease-term", want.term,
				"job", "--", "sh", "-c", script, gate)
			lines := bufio.NewReader(stdout)
			expectLine(t, lines, "started")
			broker.Close()
			if err := os.WriteFile(gate, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			if rest, err := io.ReadAll(lines); len(rest) > 0 || err != nil || exitCodeOf(process) != want.code {
				t.Errorf("got %q, %v and %v, want exit code %d", rest, err, process.ProcessState, want.code)
			}
		})
	}
}

func TestRunKeepsDescriptorsAndSignalsAsAShellWould(t *testing.T) {
	t.Parallel()
	args := newStateTopic(t).args("run", "job", "--", "sh", "-c", `cat <&3; kill -HUP $$; sh -c 'kill -PIPE $$'; echo " $?"`)
	script := []string{"-c", `trap "" HUP; "$@" 3<"$0"`, writeFile(t, "third"), os.Args[0]}
	if got, err := exec.CommandContext(t.Context(), "sh", append(script, args...)...).Output(); string(got) != "third 141\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRunLetsTheCommandUseTheTerminal(t *testing.T) {
	t.Parallel()
	keyboard, terminal := openTerminal(t)
	const script = `trap 'echo interrupted' INT; trap 'echo last; exit 5' USR1; read word; echo "read $word"; while :; do sleep 0.05 & wait; done`
	process := exec.CommandContext(t.Context(), os.Args[0], newStateTopic(t).args("run", "job", "--", "sh", "-c", script)...)
	process.Stdin, process.Stderr = terminal, t.Output()
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	stdout, err := process.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(stdout)
	fmt.Fprint(keyboard, "hello\n")
	expectLine(t, lines, "read hello")
	fmt.Fprint(keyboard, "\x03")
	expectLine(t, lines, "interrupted")
	if err := process.Process.Signal(syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	expectLine(t, lines, "last") // and not a second interruption
	if code := exitCodeOf(process); code != 5 {
		t.Errorf("exit code %d", code)
	}
}

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { keyboard.Close() })
	if err := unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

func TestRunRefusesATopicThatForgetsSooner(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	topic.run(t, "add", "-q", "other").expect(t, exitOK, "")
	const bothFixes = "accept that with --ttl 168h0m0s, or raise the topic's retention.ms to 34560000000"
	topic.run(t, "run", "a", "--", "true").expectFailure(t, exitNotRun, bothFixes)
	topic.run(t, "run", "--ttl=0", "a", "--", "true").expectFailure(t, exitNotRun, bothFixes)
	topic.run(t, "run", "--topic-config=retention.ms=-1", "a", "--", "true").expectFailure(t, exitNotRun, bothFixes)
	topic.run(t, "run", "--ttl=8760h", "a", "--", "true").expectFailure(t, exitNotRun, "before their TTL")
	if r := topic.run(t, "run", "--ttl=168h0m0s", "a", "--", "true"); r != (result{}) {
		t.Errorf("got %+v", r)
	}
	topic.run(t, "run", "--topic-config=retention.ms=604800000", "b", "--", "true").expect(t, exitOK, "")

	topic.replica(t, repository.Config{TTL: time.Hour})
	topic.run(t, "run", "c", "--", "true").expectFailure(t, exitNotRun, "--ttl 1h0m0s, or give jobs a --topic of their own")
}

func TestRunRefusesAPlaceholder(t *testing.T) {
	t.Parallel()
	newStateTopic(t).run(t, "run", "null", "--", "true").expectFailure(t, exitNotRun, "when it has no ID")
}
