package broadcast

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// Topic is a connection to one incarnation of a state topic.
//
// librdkafka crashes if a client is closed while it is in use. So every method
// that touches a client holds inUse for reading and ends soon after life does,
// and Close ends life before it takes inUse for writing.
//
// Questions about offsets go through the producer. A broker serves a connection
// in order, so through the consumer they would wait behind its idle fetch.
type Topic struct {
	cfg      Config
	id       string // Kafka's topic ID, which tells incarnations apart
	settings Settings
	maxBatch int

	producer *kafkaclient.Producer
	admin    *kafka.AdminClient
	consumer *kafkaclient.Consumer
	assigned int // how many partitions the consumer reads; the reading goroutine owns it
	progress progress

	life  context.Context // its cause is ErrClosed or wraps ErrBroken
	end   context.CancelCauseFunc
	inUse sync.RWMutex
}

// Connect opens clients, finds or creates the topic, and describes it.
func Connect(ctx context.Context, cfg Config) (*Topic, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	t := &Topic{cfg: cfg}
	t.life, t.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := t.connect(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Topic) connect(ctx context.Context) (err error) {
	if err := t.openProducer(t.cfg.producerOptions()); err != nil {
		return err
	}
	if t.consumer, err = kafkaclient.NewConsumer(t.cfg.consumerOptions()); err != nil {
		return err
	}
	if err := t.setUp(ctx); err != nil {
		return err
	}
	return t.fitBatches()
}

// Name returns the topic's name.
func (t *Topic) Name() string {
	return t.cfg.Topic
}

// Settings returns the topic's settings as they were at Connect. The caller must
// not change them.
func (t *Topic) Settings() Settings {
	return t.settings
}

// Partitions returns the number of partitions, as last seen.
func (t *Topic) Partitions() int32 {
	return t.progress.partitions()
}

// Lag returns how many offsets were last seen to exist that are not read yet.
func (t *Topic) Lag() int64 {
	return t.progress.lag()
}

// ConnectionFault returns why a connection to a broker last failed, if that was
// within the last minute. It may explain a timeout.
func (t *Topic) ConnectionFault() error {
	return t.producer.RecentFault()
}

// use runs fn while the clients are open, and cancels it when life ends.
func (t *Topic) use(ctx context.Context, fn func(context.Context) error) error {
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	if err := context.Cause(t.life); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.life, cancel)()
	err := fn(ctx)
	if err != nil && t.life.Err() != nil {
		return context.Cause(t.life)
	}
	return err
}

// breakOff ends every use of a topic that can no longer be trusted.
func (t *Topic) breakOff(reason error) error {
	t.end(fmt.Errorf("%w %q: %w", ErrBroken, t.cfg.Topic, reason))
	return context.Cause(t.life)
}

// Close ends the calls under way, drops what is not yet delivered, and closes
// the clients. A client that will not close is abandoned, with an error.
func (t *Topic) Close() error {
	t.end(ErrClosed)
	t.inUse.Lock()
	defer t.inUse.Unlock()

	var producerErr, consumerErr error
	var closing sync.WaitGroup
	if t.producer != nil {
		closing.Go(func() { producerErr = t.producer.Close() })
	}
	if t.consumer != nil {
		closing.Go(func() { consumerErr = t.consumer.Close() })
	}
	closing.Wait()
	return errors.Join(producerErr, consumerErr)
}
