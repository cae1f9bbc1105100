package repository_test

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

func camelAdd(id string) *kafka.Message {
	return &kafka.Message{Key: []byte(id), Value: []byte("add")}
}

// logBook collects a logger's output.
type logBook struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

func (b *logBook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lines.Write(line)
}

func (b *logBook) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.lines.String(), text)
}

func TestEveryFaultInAConfigIsReportedAtOnce(t *testing.T) {
	_, err := repository.Open(t.Context(), repository.Config{
		Topic: "a b", Capacity: -1, TTL: -time.Second, LeaseTerm: time.Minute, Timeout: -1, Partitions: -1,
		Kafka: kafka.ConfigMap{
			"acks": 0, "auto.offset.reset": "latest", "enable.idempotence": false, "allow.auto.create.topics": true,
			"retries": 3, "delivery.timeout.ms": 1000, "enable.gapless.guarantee": false,
		},
	})
	wantError(t, err, repository.ErrInvalidConfig, "no brokers", `"a b"`, "capacity", "TTL", "lease term", "timeout", "partitions",
		"acks", "auto.offset.reset", "enable.idempotence", "allow.auto.create.topics", "retries", "delivery.timeout.ms", "gapless")

	_, err = repository.NewMemory(repository.Config{Capacity: -1})
	wantError(t, err, repository.ErrInvalidConfig, "capacity")
}

func TestUnknownKafkaSettingIsNamed(t *testing.T) {
	f := newFaulty(t)
	_, err := repository.Open(t.Context(), f.config(repository.Config{Kafka: kafka.ConfigMap{"sasl.pasword": "hunter2"}}))
	if wantError(t, err, nil, "sasl.pasword"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the value is in %q", err)
	}
}

func TestWrongAddressIsNamed(t *testing.T) {
	t.Parallel()
	// Hanging up at once keeps the port ours, which a closed one would not be.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	_, err = repository.Open(t.Context(), repository.Config{Brokers: []string{listener.Addr().String()}, Topic: "state"})
	wantError(t, err, nil, "cannot reach Kafka", listener.Addr().String(), "check the broker addresses")
}

func TestPasswordIsUsedAndNeverShown(t *testing.T) {
	f := newFaulty(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "service", "right-secret"))
	var book logBook
	login := func(password string) repository.Config {
		return repository.Config{Logger: zerolog.New(&book), Kafka: kafka.ConfigMap{
			"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "service", "sasl.password": password,
			"debug": "conf,security",
		}}
	}
	f.want(true, f.open(login("right-secret")).Add, "a")
	_, err := repository.Open(t.Context(), f.config(login("wrong-secret")))
	wantError(t, err, nil, "SASL", "password")
	if strings.Contains(err.Error(), "-secret") || book.count("-secret") > 0 || book.count(`"tag":"SASL"`) == 0 {
		t.Errorf("want librdkafka's logs and no secret; the error is %q", err)
	}
}

func TestMissingRightsAreNamed(t *testing.T) {
	for right, key := range map[string]kmsg.Key{"Create": kmsg.CreateTopics, "Read": kmsg.Fetch, "Write": kmsg.Produce} {
		t.Run(right, func(t *testing.T) {
			f := newFaulty(t)
			f.refuse(key, kerr.TopicAuthorizationFailed)
			var book logBook
			_, err := repository.Open(t.Context(), f.config(repository.Config{Partitions: 8, Logger: zerolog.New(&book)}))
			wantError(t, err, nil, "grant "+right, `"state"`)
			if n := book.count("starting the replay over"); n > 0 {
				t.Errorf("Open started over %d times", n)
			}
		})
	}
}

func TestMissingRightToDescribeIsAWarning(t *testing.T) {
	f := newFaulty(t)
	f.refuse(kmsg.DescribeConfigs, kerr.TopicAuthorizationFailed)
	var book logBook
	f.want(true, f.open(repository.Config{Logger: zerolog.New(&book)}).Add, "a")
	if book.count("grant DescribeConfigs") != 1 {
		t.Error("want one warning")
	}
}

func TestSmallCapacityIsWarnedOfOnce(t *testing.T) {
	var book logBook
	r, err := repository.NewMemory(repository.Config{Capacity: 2, Logger: zerolog.New(&book)})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := r.AddBatch(t.Context(), recordtest.IDs("id-", 10)); err != nil {
		t.Fatal(err)
	}
	r.Close()
	for _, warning := range []string{"raise the capacity", "below the IDs in flight"} {
		if n := book.count(warning); n != 1 {
			t.Errorf("got %d warnings that say %q", n, warning)
		}
	}
}

func TestAnswersFromMemoryDoNotAllocate(t *testing.T) {
	r, err := repository.NewMemory(repository.Config{TTL: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	ctx := t.Context()
	_, _ = r.Add(ctx, "a")
	allocations := testing.AllocsPerRun(1000, func() {
		first, _ := r.Add(ctx, "a")
		if found, _ := r.Contains(ctx, "a"); first || !found {
			t.Error("the ID is not known")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
