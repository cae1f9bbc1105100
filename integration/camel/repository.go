package camel

import (
	"context"
	"strings"
	"time"
)

// Config configures one of Camel's repositories. Zero values leave Camel's defaults.
type Config struct {
	Brokers []string
	Topic   string
	// Capacity is Camel's maxCacheSize.
	Capacity int
	// Producer holds settings of Kafka's Java producer.
	Producer map[string]string
}

// A Repository is one KafkaIdempotentRepository. Its IDs must be valid UTF-8.
type Repository struct {
	// OpenTime is how long Camel took to start it, as timed inside the JVM.
	OpenTime time.Duration

	jvm    *JVM
	handle int
}

// Open returns once Camel has read the topic.
func (j *JVM) Open(ctx context.Context, cfg Config) (*Repository, error) {
	opened, err := call[struct {
		Repository int
		Nanos      time.Duration
	}](ctx, j, "open", request{
		"brokers": strings.Join(cfg.Brokers, ","), "topic": cfg.Topic, "capacity": cfg.Capacity, "producer": cfg.Producer,
	})
	if err != nil {
		return nil, err
	}
	return &Repository{OpenTime: opened.Nanos, jvm: j, handle: opened.Repository}, nil
}

func (r *Repository) ask(ctx context.Context, command string, fields request) (bool, error) {
	fields["repository"] = r.handle
	return call[bool](ctx, r.jvm, command, fields)
}

func (r *Repository) Add(ctx context.Context, id string) (bool, error) {
	return r.ask(ctx, "add", request{"id": id})
}

func (r *Repository) Contains(ctx context.Context, id string) (bool, error) {
	return r.ask(ctx, "contains", request{"id": id})
}

func (r *Repository) Remove(ctx context.Context, id string) (bool, error) {
	return r.ask(ctx, "remove", request{"id": id})
}

func (r *Repository) Clear(ctx context.Context) error {
	_, err := r.ask(ctx, "clear", request{})
	return err
}

func (r *Repository) Close() error {
	_, err := r.ask(context.Background(), "close", request{})
	return err
}

// Stats are Camel's two gauges.
type Stats struct{ CacheSize, CacheCounter int64 }

func (r *Repository) Stats(ctx context.Context) (Stats, error) {
	return call[Stats](ctx, r.jvm, "stats", request{"repository": r.handle})
}

// StartRoute puts the repository behind Camel's idempotent consumer, for Deliver.
// Eager, which is Camel's default, marks an ID before its work.
func (r *Repository) StartRoute(ctx context.Context, eager bool) error {
	_, err := r.ask(ctx, "route", request{"eager": eager})
	return err
}

// Deliver sends a message down the route, and reports whether its work began.
// With hang, that work never ends, and Deliver does not wait for it.
func (r *Repository) Deliver(ctx context.Context, id string, hang bool) (began bool, err error) {
	return r.ask(ctx, "deliver", request{"id": id, "hang": hang})
}

// Load describes a run of adds.
type Load struct {
	Threads  int
	Duration time.Duration
	// First is the number of the first ID, in the sequence of bench/load. The rest follow without gaps.
	First int64
	// Others are further replicas in the same JVM. The threads are dealt out among all.
	Others []*Repository
	// Peer, if set, makes each add last until that repository, of the same JVM, holds the ID.
	Peer *Repository
}

// Timing is a run of adds, as timed inside the JVM.
type Timing struct {
	Elapsed time.Duration `json:"nanos"`
	// Latencies has an entry for each add.
	Latencies []time.Duration
}

// TimeAdds adds new IDs, and fails if Camel takes one for a duplicate.
func (r *Repository) TimeAdds(ctx context.Context, load Load) (Timing, error) {
	replicas := []int{r.handle}
	for _, other := range load.Others {
		replicas = append(replicas, other.handle)
	}
	fields := request{"replicas": replicas, "threads": load.Threads, "nanos": load.Duration, "first": load.First}
	if load.Peer != nil {
		fields["peer"] = load.Peer.handle
	}
	return call[Timing](ctx, r.jvm, "time-adds", fields)
}
