package filter

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// unreadBytes asks with FIONREAD, which Linux answers at either end of a pipe, even after its reader has left.
func unreadBytes(pipe syscall.RawConn) (int64, error) {
	var (
		unread uint32
		err    error
	)
	closed := pipe.Control(func(fd uintptr) { unread, err = unix.IoctlGetUint32(int(fd), unix.TIOCINQ) })
	return int64(unread), errors.Join(closed, err)
}

// awaitReaderEnd reports whether the pipe loses its last reader within the timeout.
func awaitReaderEnd(pipe syscall.RawConn, timeout time.Duration) (ended bool, err error) {
	closed := pipe.Control(func(fd uintptr) {
		watched := []unix.PollFd{{Fd: int32(fd)}}
		limit := unix.NsecToTimespec(timeout.Nanoseconds())
		if _, err = unix.Ppoll(watched, &limit, nil); errors.Is(err, unix.EINTR) {
			err = nil
		}
		ended = watched[0].Revents&unix.POLLERR != 0
	})
	return ended, errors.Join(closed, err)
}
