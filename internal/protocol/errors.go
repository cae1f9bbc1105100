package protocol

import "errors"

// The reasons for which the log fails a call. A write that is harmless to repeat can go out again.
var (
	ErrGap       = errors.New("the state topic has a gap in its offsets, which may hide a rival")
	ErrNotStored = errors.New("a later record was read back, and this one was not")
	ErrRehashed  = errors.New("the partition count by which IDs are hashed has changed")
)

var errReset = errors.New("the state topic is being read anew")
