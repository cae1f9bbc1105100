//go:build unix

package main

import (
	"io/fs"
	"os"
	"syscall"
)

// isOwnFile keeps root out of the directories that other users have made in /tmp.
func isOwnFile(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
