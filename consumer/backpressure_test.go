//go:build cgo

package consumer

import (
	"testing"
	"time"
)

// Under a backlog, each flush of a slow target's many partitions ends in a pause.
func TestWaitingForRoomDoesNotSetThePaceOfManyPartitions(t *testing.T) {
	if wait := roomWait(0); wait < 10*time.Millisecond {
		t.Errorf("a lone partition is paused after %s, which a round trip can take", wait)
	}
	if rate := flushRecords / roomWait(150).Seconds(); rate < 100_000 {
		t.Errorf("150 paused partitions get %.0f records a second at most", rate)
	}
}
