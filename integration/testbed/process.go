package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// BuildCLI builds the seenlog command into a folder, and returns its path. Without cgo it is what "make dist" ships.
func BuildCLI(ctx context.Context, dir string, cgo bool) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/seenlog/seenlog").Output()
	if err != nil {
		return "", fmt.Errorf("find seenlog's module: %w", err)
	}
	binary, setting := filepath.Join(dir, "seenlog-static"), "CGO_ENABLED=0"
	if cgo {
		binary, setting = filepath.Join(dir, "seenlog"), "CGO_ENABLED=1"
	}
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-w", "-o", binary, "./cmd/seenlog")
	build.Dir, build.Env = strings.TrimSpace(string(root)), append(os.Environ(), setting)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build seenlog with %s: %w\n%s", setting, err, output)
	}
	return binary, nil
}

// A Process is a program under test. It dies with this process, however that ends.
type Process struct {
	child   *child
	logPath string
}

// StartProcess runs a command, and appends its output to a file.
func StartProcess(logPath string, argv ...string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	c, err := startChild(log, argv)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
	return &Process{child: c, logPath: logPath}, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.child.Pid }

// Freeze suspends the process until Thaw.
func (p *Process) Freeze() error { return Freeze(p.child.Process) }

// Thaw resumes a frozen process.
func (p *Process) Thaw() error { return p.child.Signal(syscall.SIGCONT) }

// Alive returns an error, with the end of the log, if the process has ended.
func (p *Process) Alive() error {
	select {
	case <-p.child.exited:
		return fmt.Errorf("it ended with %v:\n%s", p.child.state, p.Log())
	default:
		return nil
	}
}

// Kill ends the process with SIGKILL, frozen or not, and waits until it is gone. Killing a dead one does nothing.
func (p *Process) Kill() error {
	if err := p.child.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.child.exited
	return nil
}

// Terminate sends SIGTERM, and returns the exit code once the process is gone.
func (p *Process) Terminate(ctx context.Context) (int, error) {
	if err := p.child.Signal(syscall.SIGTERM); err != nil {
		return 0, err
	}
	select {
	case <-p.child.exited:
		return p.child.state.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("it still runs after SIGTERM: %w", ctx.Err())
	}
}

// Log returns the end of what the process has written.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return tail(log)
}
