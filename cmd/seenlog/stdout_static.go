//go:build !cgo && unix

package main

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// stdoutWasClosed goes by what Go's runtime puts in place of a closed descriptor:
// /dev/null, open for reading too. A shell's >/dev/null is open only for writing.
func stdoutWasClosed() bool {
	null, err := os.Stat(os.DevNull)
	if err != nil || !writesTo(os.Stdout, null) {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(syscall.Stdout), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_ACCMODE == unix.O_RDWR
}
