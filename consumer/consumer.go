package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/group"
)

// Consumer is a member of a consumer group. It runs once: build another to start again.
type Consumer struct {
	settings    *settings
	dispatcher  *delivery.Dispatcher
	member      *group.Member
	deadLetters deadLetters
	done        chan struct{}

	mu      sync.Mutex
	running context.Context // nil until Start; ends when the consumer is to stop
	cancel  context.CancelFunc
	ended   bool
	err     error
}

func newConsumer(s *settings) *Consumer {
	s.admission = &delivery.Admission{Group: s.group, Shared: s.sharedState}
	c := &Consumer{settings: s, done: make(chan struct{})}
	c.dispatcher = delivery.New(s.deliveryConfig(c.fail, &c.deadLetters))
	c.member = group.New(s.groupConfig(c.fail), c.dispatcher)
	return c
}

// Start returns at once. The consumer runs until ctx ends, [Consumer.Stop] is called or an error
// is fatal, and waits for brokers and topics that are not there. The target's context has ctx's
// values, but outlasts it by up to the drain timeout.
func (c *Consumer) Start(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil || c.ended {
		return errors.New("start the consumer: it was started or stopped before; build another")
	}
	if err := c.connect(); err != nil {
		c.ended, c.err = true, fmt.Errorf("start the consumer: %w", err)
		close(c.done)
		return c.err
	}
	c.running, c.cancel = context.WithCancel(ctx)
	go c.run(c.running)
	return nil
}

func (c *Consumer) connect() error {
	if c.settings.deadLetter != nil {
		if err := c.deadLetters.open(c.settings); err != nil {
			return err
		}
	}
	if err := c.member.Open(); err != nil {
		return errors.Join(err, c.deadLetters.close())
	}
	return nil
}

// Stop lets work that has begun finish, commits what is finished, releases the rest, leaves the
// group, and returns what [Consumer.Wait] does. It may be called again. Every wait in it is
// bounded: a target that ignores its context, or a client that will not close, is abandoned.
//
// Called from inside its own target, Stop only begins all this, which has to wait for that target.
func (c *Consumer) Stop() error {
	c.mu.Lock()
	if c.running != nil {
		c.cancel()
	} else if !c.ended {
		c.ended = true
		close(c.done)
	}
	c.mu.Unlock()
	if c.dispatcher.InTarget() {
		return nil
	}
	return c.Wait()
}

// Done returns a channel that is closed when the consumer has ended.
func (c *Consumer) Done() <-chan struct{} { return c.done }

// Wait waits for the consumer to end. It returns nil after a clean stop, and else the fatal error,
// or what had to be abandoned.
func (c *Consumer) Wait() error {
	<-c.done
	return c.err
}

// fail stops the consumer, which reports the first such error.
func (c *Consumer) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil && !c.ended {
		c.err = err
		c.settings.logger.Error().Err(err).Msg("the consumer is stopping")
	}
	c.cancel()
}

func (c *Consumer) run(ctx context.Context) {
	admitted, announced := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(announced)
		c.announceLoop(ctx, admitted)
	}()
	select {
	case <-admitted:
	case <-ctx.Done():
	}
	err := c.member.Run(ctx)
	select {
	case <-announced:
	case <-time.After(announcerGrace): // a caller's Repository may ignore its context
	}
	err = errors.Join(err, c.deadLetters.close())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended, c.err = true, errors.Join(c.err, err)
	close(c.done)
}
