package idempotency

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

var errNoRoom = errors.New("no room for another body")

// A budget bounds the bytes of all the bodies that are held. Every request that is
// at work has a share of it, so whoever gets the whole has waited for them all.
type budget struct {
	total  int64
	free   *semaphore.Weighted
	closed atomic.Bool
}

func newBudget(total int) *budget {
	return &budget{total: int64(total), free: semaphore.NewWeighted(int64(total))}
}

// close refuses further shares, and waits until all have come back.
func (b *budget) close(ctx context.Context) error {
	b.closed.Store(true)
	if err := b.free.Acquire(ctx, b.total); err != nil {
		return err
	}
	b.free.Release(b.total)
	return nil
}

// A share is one request's part of a budget.
type share struct {
	budget *budget
	held   int
}

func (s *share) grow(bytes int) bool {
	if !s.budget.free.TryAcquire(int64(bytes)) {
		return false
	}
	s.held += bytes
	return !s.budget.closed.Load()
}

func (s *share) shrinkTo(bytes int) {
	if bytes < s.held {
		s.budget.free.Release(int64(s.held - bytes))
		s.held = bytes
	}
}

// readBody pays for bytes as they come, so that a client cannot hold memory by only announcing them.
func (s *share) readBody(w http.ResponseWriter, r *http.Request, limit int) ([]byte, *refusal) {
	if r.ContentLength > int64(limit) {
		return nil, bodyTooLarge(limit)
	}
	if r.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(paidReader{http.MaxBytesReader(w, r.Body, int64(limit)), s})
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, bodyTooLarge(int(tooLarge.Limit))
	}
	switch {
	case err == nil:
		return body, nil
	case errors.Is(err, errNoRoom):
		return nil, overloaded
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, bodyTooSlow
	}
	return nil, bodyUnreadable
}

type paidReader struct {
	io.Reader
	share *share
}

func (r paidReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if !r.share.grow(n) {
		return 0, errNoRoom
	}
	return n, err
}
