//go:build !unix

package diskwindow

import "io/fs"

func inode(fs.FileInfo) uint64 { return 0 }
