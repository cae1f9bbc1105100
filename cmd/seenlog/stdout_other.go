//go:build !unix

package main

// stdoutWasClosed need not know here: the first write fails.
func stdoutWasClosed() bool { return false }
