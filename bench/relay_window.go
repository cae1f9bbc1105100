package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/integration/testbed"
)

// growWindow takes the relay alone to a large window, and times it around a tenth of that size and around all of it.
func growWindow(ctx context.Context, t *trial) error {
	d, err := t.startGrowing(ctx)
	if err != nil {
		return err
	}
	size := int64(t.window)
	stretch := size / 20
	var rates []float64
	for _, around := range []int64{size / 10, size} {
		for first := around - stretch/2; d.source.ids < first; {
			if _, err := d.takeTurn(ctx, d.source.addBare, min(stretch, first-d.source.ids)); err != nil && !errors.Is(err, errTooFew) {
				return err
			}
		}
		first := d.source.ids
		rate, err := d.takeTurn(ctx, d.source.add, stretch)
		if err != nil {
			return err
		}
		if err := d.verify(ctx, first); err != nil {
			return err
		}
		rates = append(rates, rate)
		t.note(fmt.Sprintf("Around %s IDs", grouped(int(around))), eventsPerSecond, rate)
	}

	if err := d.process.Freeze(); err != nil {
		return err
	}
	bytes, err := folderSize(d.stateDir())
	t.title = fmt.Sprintf("Relay with a window of %s IDs", grouped(t.window))
	t.note("The second rate to the first", times, rates[1]/rates[0])
	t.note("Resident, at most", mebibytes, float64(d.peakResident))
	t.note("On disk", bytesPerID, float64(bytes)/float64(d.source.ids))
	return err
}

// startGrowing returns a relay that has joined its group, and may be frozen for minutes.
func (t *trial) startGrowing(ctx context.Context) (*deduplicator, error) {
	source, err := t.newEventSource(ctx)
	if err != nil {
		return nil, err
	}
	d, err := t.newDeduplicator(ctx, source)
	if err != nil {
		return nil, err
	}
	binary, err := testbed.BuildCLI(ctx, d.dir, false)
	if err != nil {
		return nil, err
	}
	d.asRelay(binary, defaultCommits)
	d.command = append(d.command, "-X", "session.timeout.ms=300000")
	if err := errors.Join(source.addBare(ctx, relayPartitions), d.start(ctx)); err != nil {
		return nil, err
	}
	_, err = d.reach(ctx, source.events)
	return d, err
}

// takeTurn empties both topics, fills the source, and has the relay drain it. The relay is frozen during the fill,
// so that it neither shares the cores with the producer nor gets time to compact that a steady load would not give it.
func (d *deduplicator) takeTurn(ctx context.Context, fill func(context.Context, int64) error, ids int64) (float64, error) {
	before := d.source.events
	if err := errors.Join(d.deleteRecords(ctx, d.source.topic), d.deleteRecords(ctx, d.target)); err != nil {
		return 0, err
	}
	if err := errors.Join(d.process.Freeze(), fill(ctx, ids), d.process.Thaw()); err != nil {
		return 0, err
	}
	return d.drain(ctx, before+1, 1)
}

// deleteRecords empties a topic.
func (t *trial) deleteRecords(ctx context.Context, topic string) error {
	var ends []kafka.TopicPartition
	for partition := range int32(relayPartitions) {
		ends = append(ends, kafka.TopicPartition{Topic: &topic, Partition: partition, Offset: kafka.OffsetEnd})
	}
	deleted, err := t.admin.DeleteRecords(ctx, ends)
	for _, result := range deleted.DeleteRecordsResults {
		err = errors.Join(err, result.TopicPartition.Error)
	}
	return err
}

func folderSize(dir string) (bytes int64, err error) {
	err = filepath.Walk(dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			bytes += file.Size()
		}
		return err
	})
	return bytes, err
}
