package filter

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
)

// endless repeats a line for ever.
type endless struct {
	line string
	read int
}

func (e *endless) Read(buffer []byte) (int, error) {
	n := copy(buffer, e.line[e.read%len(e.line):])
	e.read += n
	return n, nil
}

func TestFastInputGoesInFullBatchesOfBoundedSize(t *testing.T) {
	for length, want := range map[int]int{10: maxBatchLines, 4 << 20: maxBacklogBytes / (4 << 20)} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			backlog := readAhead(ctx, from(&endless{line: strings.Repeat("x", length) + "\n"}), Options{})
			synctest.Wait() // returns only if reading stops
			if batch, err := backlog.next(ctx); len(batch) != want {
				t.Errorf("lines of %d bytes: got a batch of %d, %v; want %d", length, len(batch), err, want)
			}
		})
	}
}
