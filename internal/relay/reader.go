package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/record"
)

// fetchers is how many clients share a session's sources. Each has one fetch in flight to a broker, and
// decodes it before it sends the next, so one alone leaves the relay waiting for half of the time.
const fetchers = 2

// reader reads a session's sources. It takes each fetch whole, so that the next comes while this one is worked on.
type reader struct {
	session *session
	fetched chan kgo.Fetches
	unread  []kgo.FetchTopicPartition
	fault   error // comes after the unread records
	running sync.WaitGroup
}

// start reads until ctx ends, also after an error. It shows markers, so that offsets move past them.
func (r *reader) start(ctx context.Context) error {
	r.fetched = make(chan kgo.Fetches)
	count := min(fetchers, len(r.session.streams))
	for first := range count {
		from := map[string]map[int32]kgo.Offset{}
		for i := first; i < len(r.session.streams); i += count {
			stream := r.session.streams[i]
			if from[stream.Topic] == nil {
				from[stream.Topic] = map[int32]kgo.Offset{}
			}
			from[stream.Topic][stream.Partition] = kgo.NewOffset().At(stream.Next).WithEpoch(stream.Epoch)
		}
		size := r.session.fetches.fetchBytes() / int32(count)
		client, err := r.session.newClient(ctx, kgo.WithHooks(&r.session.fetches), kgo.KeepControlRecords(), kgo.ConsumePartitions(from),
			kgo.FetchMaxBytes(size), kgo.FetchMaxPartitionBytes(size/2),
			kgo.FetchMaxWait(100*time.Millisecond)) // a partition whose epoch is still being checked waits behind an idle fetch
		if err != nil {
			return err
		}
		r.running.Go(func() {
			defer client.Close()
			pollInto(ctx, client, r.fetched, func() {
				size := r.session.fetches.fetchBytes() / int32(count)
				client.UpdateFetchMaxBytes(size, size/2)
			})
		})
	}
	return nil
}

// pollInto hands each fetch over until ctx ends, and calls after once it has been taken.
func pollInto(ctx context.Context, client *kgo.Client, fetched chan<- kgo.Fetches, after func()) {
	for ctx.Err() == nil {
		select {
		case fetched <- client.PollFetches(ctx):
			after()
		case <-ctx.Done():
		}
	}
}

// take returns at most so many records. It returns none if ctx ends first.
func (r *reader) take(ctx context.Context, most int) (parts []kgo.FetchTopicPartition, err error) {
	if len(r.unread) == 0 && r.fault == nil {
		r.poll(ctx)
	}
	if len(r.unread) == 0 {
		return nil, r.fault
	}
	for len(r.unread) > 0 && most > 0 {
		first := &r.unread[0]
		part := *first
		count := min(len(first.Records), most)
		part.Records, first.Records = first.Records[:count:count], first.Records[count:]
		parts, most = append(parts, part), most-count
		if len(first.Records) == 0 {
			*first = kgo.FetchTopicPartition{}
			r.unread = r.unread[1:]
		}
	}
	return parts, nil
}

// poll waits for a fetch, and takes any other that is there.
func (r *reader) poll(ctx context.Context) {
	var fetches kgo.Fetches
	select {
	case fetches = <-r.fetched:
	case <-ctx.Done():
	}
	select {
	case more := <-r.fetched:
		fetches = append(fetches, more...)
	default:
	}
	var lost bool
	for _, fault := range fetches.Errors() {
		place := record.Place{Topic: fault.Topic, Partition: fault.Partition}
		r.fault = r.readError(place, fault.Err)
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](fault.Err); ok {
			r.session.truncated[place] = loss.ResetTo
			lost = true
		}
	}
	if lost {
		return // the records may be from after the loss, at offsets that were read before
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) > 0 {
			r.unread = append(r.unread, p)
		}
	})
}

func (r *reader) readError(place record.Place, err error) error {
	if huge, ok := errors.AsType[*kgo.ErrDecompressTooLarge](err); ok {
		err := finalf("%v offset %d: a batch unpacks to more than 1 GiB; to go on without it, move the group's offset to %d", place, huge.Offset, huge.NextOffset)
		return recordError{err, slices.Index(r.session.places, place), huge.Offset}
	}
	return fmt.Errorf("read %v: %w", place, err)
}
