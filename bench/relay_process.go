package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/shirou/gopsutil/v4/process"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/bench/streams"
	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/pause"
)

// A deduplicator is a process that copies a source exactly once: the relay, or the Kafka Streams application.
// It is watched from outside, by its group's committed offsets.
type deduplicator struct {
	*trial
	source             *eventSource
	target, group, dir string
	command            []string

	process      *testbed.Process
	usage        *process.Process
	peakResident uint64
}

func (t *trial) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "seenlog-bench-")
	if err == nil {
		t.cleanUp.add(func() error { return os.RemoveAll(dir) })
	}
	return dir, err
}

// newDeduplicator makes its target and its folder. All of it goes with the trial.
func (t *trial) newDeduplicator(ctx context.Context, source *eventSource) (d *deduplicator, err error) {
	d = &deduplicator{trial: t, source: source, group: "seenlog-bench-" + uuid.NewString()}
	if d.dir, err = t.tempDir(); err != nil {
		return nil, err
	}
	d.target, err = t.createTopic(ctx, relayPartitions)
	return d, err
}

func (d *deduplicator) stateDir() string { return filepath.Join(d.dir, "state") }

func (d *deduplicator) asRelay(binary string, commitInterval time.Duration) {
	d.command = []string{
		binary, "relay", "--exactly-once", "--state-dir", d.stateDir(), "--brokers", strings.Join(d.kafka, ","),
		"--topic", d.topicName(), "--from", d.source.topic, "--to", d.target, "--group", d.group,
		"--commit-interval", commitInterval.String(), "-X", "compression.type=" + d.compression,
	}
}

func (d *deduplicator) asStreams(java []string, commitInterval time.Duration) {
	d.deleteLater(streams.Changelog(d.group))
	d.command = append(slices.Clip(java), d.source.topic, d.target,
		"application.id="+d.group, "bootstrap.servers="+strings.Join(d.kafka, ","), "state.dir="+d.stateDir(),
		"processing.guarantee=exactly_once_v2", fmt.Sprint("commit.interval.ms=", commitInterval.Milliseconds()),
		"producer.compression.type="+d.compression,
		"main.consumer.group.instance.id=bench") // like the relay, it waits for no session timeout after a kill
}

func (d *deduplicator) start(ctx context.Context) (err error) {
	if d.process, err = testbed.StartProcess(filepath.Join(d.dir, "log"), d.command...); err != nil {
		return err
	}
	d.cleanUp.add(d.process.Kill)
	d.usage, err = process.NewProcessWithContext(ctx, int32(d.process.PID()))
	return err
}

// A mark is the moment at which a commit was noticed.
type mark struct {
	events int64
	at     time.Time
	cpu    float64 // seconds
}

func (m mark) rateSince(start mark) float64 {
	return float64(m.events-start.events) / m.at.Sub(start.at).Seconds()
}

// reach waits until so many of the source's events are committed.
func (d *deduplicator) reach(ctx context.Context, events int64) (mark, error) {
	const stall = 10 * load.Patience // a restore commits nothing
	for last := (mark{at: time.Now()}); ; {
		m, err := d.look(ctx)
		switch {
		case err != nil:
			return m, errors.Join(err, d.process.Alive())
		case m.events >= events:
			return m, nil
		case m.events > last.events:
			last = m
		case time.Since(last.at) > stall:
			return m, fmt.Errorf("stuck at event %d of %d:\n%s", m.events, events, d.process.Log())
		}
		if err := d.process.Alive(); err != nil {
			return m, err
		}
		if !pause.For(ctx, 20*time.Millisecond) {
			return m, ctx.Err()
		}
	}
}

func (d *deduplicator) look(ctx context.Context) (m mark, err error) {
	if m.events, err = d.committed(ctx); err != nil {
		return m, fmt.Errorf("read the group's offsets: %w", err)
	}
	m.at = time.Now()
	memory, errMemory := d.usage.MemoryInfoWithContext(ctx)
	times, errTimes := d.usage.TimesWithContext(ctx)
	if err := errors.Join(errMemory, errTimes); err != nil {
		return m, err
	}
	d.peakResident, m.cpu = max(d.peakResident, memory.RSS), times.User+times.System
	return m, nil
}

// committed asks through franz-go, since librdkafka's call crashes while a new cluster has no coordinator.
func (d *deduplicator) committed(ctx context.Context) (events int64, err error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = d.group
	response, err := request.RequestWith(ctx, d.source.producer)
	if err != nil {
		return 0, err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if topic.Topic == d.source.topic {
				events += max(0, partition.Offset)
			}
		}
	}
	if err := kerr.ErrorForCode(response.ErrorCode); !kerr.IsRetriable(err) && !errors.Is(err, kerr.GroupIDNotFound) {
		return events, err
	}
	return 0, nil // the group is not there yet
}

var errTooFew = errors.New("it was done before the clock could start; raise -ids or -window")

// drain waits for the source's end, and returns the rate from the first commit at or after an event until then.
func (d *deduplicator) drain(ctx context.Context, from, reports int64) (float64, error) {
	start, err := d.reach(ctx, from)
	if err != nil {
		return 0, err
	}
	end, last := d.source.events, start
	if start.events == end {
		return 0, errTooFew
	}
	for last.events < end {
		m, err := d.reach(ctx, min(end, last.events+1+(end-start.events)/reports))
		if err != nil {
			return 0, err
		}
		log.Printf("    to event %-12s %18s on %.2f cores, %s resident at most", grouped(int(m.events)),
			eventsPerSecond.format(m.rateSince(last)), (m.cpu-last.cpu)/m.at.Sub(last.at).Seconds(), mebibytes.format(float64(d.peakResident)))
		last = m
	}
	return last.rateSince(start), nil
}

// restart kills the process, and times a new one until it has committed a few events that came meanwhile.
func (d *deduplicator) restart(ctx context.Context) (time.Duration, error) {
	if err := errors.Join(d.process.Kill(), d.source.add(ctx, 1000)); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := d.start(ctx); err != nil {
		return 0, err
	}
	done, err := d.reach(ctx, d.source.events)
	return done.at.Sub(start), err
}

// verify checks that the target holds each ID from the first to the source's last, once.
func (d *deduplicator) verify(ctx context.Context, first int64) error {
	tally := newTally(first, d.source.ids)
	if err := testbed.ReadCommitted(ctx, d.kafka, d.target, relayPartitions, tally.count); err != nil {
		return err
	}
	return tally.err()
}
