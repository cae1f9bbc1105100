//go:build !unix

package main

import "io/fs"

// isOwnFile is true where each user has a temporary directory of their own.
func isOwnFile(fs.FileInfo) bool { return true }
