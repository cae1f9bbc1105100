package repository_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/repository"
)

// BenchmarkDistantBroker has 64 callers add IDs through a broker that takes 5 ms
// for a write. That shows what loopback hides: librdkafka holds a partition's records
// back, and spins, while five or more are unacknowledged.
func BenchmarkDistantBroker(b *testing.B) {
	for _, c := range []struct {
		name string
		cfg  repository.Config
	}{
		{"default", repository.Config{}},
		{"linger", repository.Config{Kafka: kafka.ConfigMap{"linger.ms": 1}}},
		{"packed", repository.Config{Packed: true}},
	} {
		b.Run(c.name, func(b *testing.B) {
			broker := faketest.New(b)
			broker.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				broker.SleepControl(func() { time.Sleep(5 * time.Millisecond) })
				return nil, nil, false
			})
			c.cfg.Brokers, c.cfg.Topic = broker.ListenAddrs(), "state"
			r, err := repository.Open(b.Context(), c.cfg)
			if err != nil {
				b.Fatal(err)
			}
			defer r.Close()

			b.ResetTimer()
			before := cpuTime(b)
			addConcurrently(b, r, 64)
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "IDs/s")
			b.ReportMetric((cpuTime(b)-before).Seconds()/b.Elapsed().Seconds(), "cores")
		})
	}
}

func addConcurrently(b *testing.B, r *repository.Repository, callers int) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
				if first, err := r.Add(b.Context(), strconv.FormatInt(n, 10)); !first || err != nil {
					b.Errorf("ID %d: got %v, %v", n, first, err)
					return
				}
			}
		})
	}
	running.Wait()
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
