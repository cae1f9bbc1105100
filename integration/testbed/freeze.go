package testbed

import (
	"fmt"
	"os"
	"syscall"
)

// Freeze suspends a running child of this process until it gets SIGCONT.
// SIGSTOP only asks: on a busy machine some threads run on for a while. So
// Freeze returns once the kernel reports that all of them have stopped.
func Freeze(child *os.Process) error {
	if err := child.Signal(syscall.SIGSTOP); err != nil {
		return fmt.Errorf("freeze process %d: %w", child.Pid, err)
	}
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(child.Pid, &status, syscall.WUNTRACED, nil); err != nil {
		return fmt.Errorf("wait for process %d to freeze: %w", child.Pid, err)
	}
	if status.Exited() || status.Signaled() {
		return fmt.Errorf("freeze process %d: %w", child.Pid, os.ErrProcessDone)
	}
	return nil
}
