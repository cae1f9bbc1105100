package demo

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/seenlog/seenlog/repository"
)

// request gives a replica a batch of events.
type request struct {
	IDs  []string
	Hang bool // win the batch, then never finish it
}

// report is what a replica sends back: when it has started, from inside
// its handler, and when it has finished a request.
type report struct {
	Handled    []string `json:",omitempty"`
	Last       bool     // no more reports until the next request
	Remembered int      // IDs in its cache
	Holding    int      // IDs that it hangs on
}

// Serve is a replica. It handles requests from in until in ends.
func Serve(ctx context.Context, repo *repository.Repository, in io.Reader, out io.Writer) error {
	requests, reports := json.NewDecoder(in), json.NewEncoder(out)
	for {
		if err := reports.Encode(report{Last: true, Remembered: repo.Stats().CacheSize}); err != nil {
			return err
		}
		var req request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		_, err := repo.DoBatch(ctx, req.IDs, func(lease context.Context, held []int, done func(int)) error {
			if req.Hang {
				if err := reports.Encode(report{Last: true, Holding: len(held)}); err != nil {
					return err
				}
				_, err := io.Copy(io.Discard, in) // ends only if the conductor dies first
				return errors.Join(errors.New("was not killed"), err)
			}
			if lease.Err() != nil {
				return context.Cause(lease)
			}
			handled := make([]string, len(held))
			for i, position := range held {
				handled[i] = req.IDs[position]
			}
			if err := reports.Encode(report{Handled: handled}); err != nil {
				return err
			}
			for _, position := range held {
				done(position)
			}
			return nil
		})
		// What a lost lease leaves undone, the other replicas do: each gets the whole stream.
		if err != nil && !errors.Is(err, repository.ErrLeaseLost) {
			return err
		}
	}
}
