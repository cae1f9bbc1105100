//go:build cgo && unix

package main

/*
#include <fcntl.h>

static int stdout_closed;

// A constructor runs before Go's runtime, which opens /dev/null in place of a closed descriptor.
__attribute__((constructor)) static void look_at_stdout(void) { stdout_closed = fcntl(1, F_GETFD) < 0; }

static int stdout_was_closed(void) { return stdout_closed; }
*/
import "C"

// stdoutWasClosed reports whether the process started without a standard output.
func stdoutWasClosed() bool { return C.stdout_was_closed() != 0 }
