package store

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/seenlog/seenlog/internal/store/vfs"
)

var (
	// ErrInUse says that a store or a shard is open already.
	ErrInUse = errors.New("in use")
	// ErrForeign says that a directory holds something other than this window.
	ErrForeign = errors.New("not the state directory of this topic")
	// ErrDamaged says that a shard's files are not what was written. Reset the
	// shard, or close it: it then opens empty.
	ErrDamaged = errors.New("damaged")
	// ErrDiskFull says that a write found no room. The files still hold a
	// prefix of the writes.
	ErrDiskFull = errors.New("the disk is full")

	errClosed = errors.New("the state directory or its shard is closed")
)

// writeError marks err as ErrDiskFull if that is its cause.
func writeError(err error) error {
	if vfs.IsFull(err) && !errors.Is(err, ErrDiskFull) {
		return fmt.Errorf("%w (free some space, or shorten the TTL): %w", ErrDiskFull, err)
	}
	return err
}

// readError marks err as ErrDamaged, unless it says nothing about the file's
// content, like a lack of permission or of file handles.
func readError(path string, err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) && errno != syscall.EIO && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
}
