package testbed

import (
	"os"
	"os/exec"
)

// guard runs its arguments in place of the shell, beside a watcher that kills
// them if descriptor 3 closes without a line. Unlike Linux's parent-death signal
// this works on macOS too, and does not depend on the thread that forked.
const guard = `(read -r _ <&3 || kill -KILL $$) & exec "$@" 3<&-`

// A child is a process that dies with this one, however this one ends.
type child struct {
	*os.Process
	exited chan struct{}
	state  *os.ProcessState // set before exited closes
}

func startChild(output *os.File, argv []string) (*child, error) {
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()

	cmd := exec.Command("sh", append([]string{"-c", guard, "sh"}, argv...)...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.ExtraFiles = []*os.File{watched}
	if err := cmd.Start(); err != nil {
		lifeline.Close()
		return nil, err
	}

	c := &child{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(c.exited)
		defer lifeline.Close()
		_ = cmd.Wait()                    // being killed is the usual end
		_, _ = lifeline.WriteString("\n") // dismisses the watcher, if it is still there
		c.state = cmd.ProcessState
	}()
	return c, nil
}
