package franzgo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"golang.org/x/sync/semaphore"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/oauth"
)

type closingMechanism struct{ sasl.Mechanism }

func (closingMechanism) Close() {}

func TestOptionsThatWouldBreakAPromiseAreRefusedByName(t *testing.T) {
	refused := map[string]kgo.Opt{
		"RequiredAcks":                       kgo.RequiredAcks(kgo.LeaderAck()),
		"DisableIdempotentWrite":             kgo.DisableIdempotentWrite(),
		"RecordRetries":                      kgo.RecordRetries(3),
		"RecordDeliveryTimeout":              kgo.RecordDeliveryTimeout(time.Minute),
		"UnknownTopicRetries":                kgo.UnknownTopicRetries(4),
		"AllowIdempotentProduceCancellation": kgo.AllowIdempotentProduceCancellation(),
		"MaxBufferedRecords":                 kgo.MaxBufferedRecords(10),
		"MaxBufferedBytes":                   kgo.MaxBufferedBytes(10),
		"ManualFlushing":                     kgo.ManualFlushing(),
		"TransactionalID":                    kgo.TransactionalID("t"),
		"RecordPartitioner":                  kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		"DefaultProduceTopicAlways":          kgo.DefaultProduceTopicAlways(),
		"AllowAutoTopicCreation":             kgo.AllowAutoTopicCreation(),
		"FetchIsolationLevel":                kgo.FetchIsolationLevel(kgo.ReadUncommitted()),
		"DisableFetchCRCValidation":          kgo.DisableFetchCRCValidation(),
		"ConsumeTopics":                      kgo.ConsumeTopics("t"),
		"ConsumePartitions":                  kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset()}}),
		"ConsumerGroup":                      kgo.ConsumerGroup("g"),
		"ShareGroup":                         kgo.ShareGroup("g"),
		"ConsumeStartOffset":                 kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		"ConsumeResetOffset":                 kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		"FetchMinBytes":                      kgo.FetchMinBytes(1000),
		"MaxVersions":                        kgo.MaxVersions(kversion.V0_10_2()),
		"SASL":                               kgo.SASL(closingMechanism{plain.Auth{}.AsMechanism()}),
	}
	noDial := kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
		t.Error("a check dialled")
		return nil, net.ErrClosed
	})
	for name, option := range refused {
		err := New(noDial, kgo.DefaultProduceTopic("t"), option).Check(kafka.Config{Brokers: []string{"127.0.0.1:1"}})
		if err == nil || !strings.Contains(err.Error(), "kgo."+name+" is refused") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestCheck(t *testing.T) {
	brokers, token := []string{"127.0.0.1:1"}, func(context.Context) (oauth.Token, error) { return oauth.Token{}, nil }
	for _, c := range []struct {
		options []kgo.Opt
		cfg     kafka.Config
		want    string
	}{
		{[]kgo.Opt{kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerLinger(time.Millisecond), kgo.DialTLS()}, kafka.Config{Brokers: brokers}, "<nil>"},
		{[]kgo.Opt{kgo.SeedBrokers(brokers...)}, kafka.Config{}, "<nil>"},
		{nil, kafka.Config{Brokers: []string{" , "}}, "no brokers"},
		{nil, kafka.Config{}, "no brokers"},
		{nil, kafka.Config{Brokers: []string{"127.0.0.1:port"}}, "host:port"},
		{nil, kafka.Config{Brokers: brokers, Kafka: map[string]any{"batch.size": 1}}, `"batch.size"`},
		{[]kgo.Opt{nil}, kafka.Config{Brokers: brokers}, "nil"},
		{[]kgo.Opt{kgo.ProducerLinger(time.Hour)}, kafka.Config{Brokers: brokers}, "linger"},
		{[]kgo.Opt{kgo.SASL(plain.Auth{}.AsMechanism())}, kafka.Config{Brokers: brokers, Token: token}, "give one"},
	} {
		if err := New(c.options...).Check(c.cfg); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v, want %s", c.cfg, err, c.want)
		}
	}
}

func TestQuestionsAndTheirErrors(t *testing.T) {
	b := newBed(t, kfake.AllowAutoTopicCreation())
	ctx, spec := t.Context(), kafka.Spec{Partitions: 3, ReplicationFactor: -1, Settings: map[string]string{"retention.ms": "1234567"}}
	before, err := b.conn.Describe(ctx)
	expect.NoError(b, err)
	if err := b.conn.Create(ctx, spec); !errors.Is(err, kafka.ErrExists) {
		t.Errorf("creating it again: %v", err)
	}
	expect.NoError(b, b.cluster.DeleteTopic(topic))
	if found, err := b.conn.Describe(ctx); err != nil || !errors.Is(found.Err, kafka.ErrMissing) || errors.Is(found.Err, kafka.ErrPassing) {
		t.Errorf("a missing topic: %+v, %v", found, err)
	}
	if _, err := b.conn.Offsets(ctx, 1, kafka.End); !errors.Is(err, kafka.ErrMissing) || !errors.Is(err, kafka.ErrPassing) {
		t.Errorf("a missing topic's offsets: %v", err)
	}
	expect.NoError(b, b.conn.Create(ctx, spec))
	if after, err := b.conn.Describe(ctx); err != nil || after.ID == before.ID || len(after.Partitions) != 3 || *after.ACLs != (kafka.ACLs{Read: true, Write: true}) {
		t.Errorf("the new topic: %+v, %v", after, err)
	}
	if settings, err := b.conn.Settings(ctx); err != nil || settings["retention.ms"] != "1234567" {
		t.Errorf("its settings: %v, %v", settings, err)
	}
	b.writer().store(1, "a")
	for at, want := range map[int64][]int64{kafka.Start: {0, 0}, kafka.End: {0, 1}, 1: {-1, 0}} {
		if got, err := b.conn.Offsets(ctx, 2, at); err != nil || !slices.Equal(got, want) {
			t.Errorf("offsets at %d: %v, %v; want %v", at, got, err, want)
		}
	}
	b.fail(kmsg.Metadata, kerr.TopicAuthorizationFailed, -1)
	if found, err := b.conn.Describe(ctx); err != nil || !errors.Is(found.Err, kafka.ErrUnauthorized) {
		t.Errorf("without the right: %+v, %v", found, err)
	}
}

// firstRequest does as broadcast does when it connects.
func firstRequest(ctx context.Context, conn kafka.Conn) error {
	return conn.Guard(ctx, func(ctx context.Context) error {
		for ; ; time.Sleep(10 * time.Millisecond) {
			if _, err := conn.Describe(ctx); !errors.Is(err, kafka.ErrPassing) {
				return err
			}
		}
	})
}

// On a virtual clock, with a dialer that touches no network.
func TestConnectingGivesUpInTimeWithTheCause(t *testing.T) {
	for _, c := range []struct {
		brokers string
		after   time.Duration
		want    string
	}{
		{"refuses", refusedGrace, "connection refused; check the broker addresses"},
		{"silent", silentGrace, "no answer"},
		{"refuses,silent", silentGrace, "cannot reach Kafka"},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, err := New(kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
				if strings.HasPrefix(address, "silent") {
					<-ctx.Done()
					return nil, ctx.Err()
				}
				return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
			})).Open(kafka.Config{Brokers: []string{c.brokers}, Topic: topic})
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			began := time.Now()
			err = firstRequest(t.Context(), conn)
			if took := time.Since(began).Truncate(time.Second); took != c.after || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s: got %v after %v; want %q after %v", c.brokers, err, took, c.want, c.after)
			}
		})
	}
}

// Each client picks its first seed at random, so some of these begin with the frozen one.
func TestConnectingGetsPastAFrozenSeed(t *testing.T) {
	b := newBed(t)
	frozen, err := net.Listen("tcp", "127.0.0.1:0") // the kernel takes connections, and nobody reads them
	expect.NoError(t, err)
	defer frozen.Close()
	var starts sync.WaitGroup
	for range 20 {
		conn, err := New().Open(kafka.Config{Brokers: append(b.cluster.ListenAddrs(), frozen.Addr().String()), Topic: topic})
		expect.NoError(t, err)
		starts.Go(func() {
			if err := errors.Join(firstRequest(t.Context(), conn), conn.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
}

func TestConnectingWaitsLongerOnceABrokerHasAnswered(t *testing.T) {
	for answerAfter, wantErr := range map[time.Duration]bool{silentGrace + time.Second: false, time.Hour: true} {
		synctest.Test(t, func(t *testing.T) {
			h, began := newHealth([]string{"well:1", "frozen:1"}, &tokens{}), time.Now()
			err := h.Guard(t.Context(), func(ctx context.Context) error {
				h.OnBrokerConnect(kgo.BrokerMetadata{Host: "well", Port: 1}, 0, nil, nil)
				select {
				case <-time.After(answerAfter):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
			if took := time.Since(began); (err != nil) != wantErr || took > 30*time.Second {
				t.Errorf("with an answer after %v: got %v after %v", answerAfter, err, took)
			}
		})
	}
}

func TestAQuotedTokenReachesNoLogOrError(t *testing.T) {
	const secret = "s3cret-token"
	b := newBed(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "user", "password"))
	b.cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		switch response := request.ResponseKind().(type) {
		case *kmsg.SASLHandshakeResponse:
			return response, nil, true
		case *kmsg.SASLAuthenticateResponse:
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(secret+" is no good")
			return response, nil, true
		}
		return nil, nil, false
	})
	var log strings.Builder
	conn, err := New().Open(kafka.Config{Brokers: b.cluster.ListenAddrs(), Topic: topic, Logger: zerolog.New(zerolog.SyncWriter(&log)),
		Token: func(context.Context) (oauth.Token, error) { return oauth.Token{Value: secret}, nil }})
	expect.NoError(b, err)
	err = firstRequest(t.Context(), conn)
	expect.NoError(b, conn.Close())
	for _, text := range []string{fmt.Sprint(err), log.String()} {
		if strings.Contains(text, secret) || !strings.Contains(text, "[redacted] is no good") {
			t.Errorf("got %s", text)
		}
	}
}

func TestATokenServesForHalfItsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		var down atomic.Bool
		held := tokens{fetching: semaphore.NewWeighted(1), source: func(context.Context) (oauth.Token, error) {
			if down.Load() {
				return oauth.Token{}, errors.New("down")
			}
			return oauth.Token{Value: fmt.Sprint(calls.Add(1)), Expiry: time.Now().Add(10 * time.Minute)}, nil
		}}
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			if token, err := held.get(t.Context()); token.Value != want || (err != nil) != (want == "") || err != nil && !kgo.IsRetryableBrokerErr(err) {
				t.Errorf("got %q, %v; want %q", token.Value, err, want)
			}
		}
		expect(0, "1")
		expect(4*time.Minute, "1")
		expect(2*time.Minute, "2")
		held.discard()
		expect(0, "3")
		down.Store(true)
		expect(9*time.Minute, "3")
		expect(2*time.Minute, "")
		down.Store(false)
		expect(0, "4")
	})
}

func TestHangingTokenSourceHoldsUpNoOtherLogin(t *testing.T) {
	held := tokens{fetching: semaphore.NewWeighted(1)}
	held.fetching.TryAcquire(1) // as a call of the source does
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := held.get(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("without a token: got %v", err)
	}
	held.held.Store(&heldToken{Token: oauth.Token{Value: "valid", Expiry: time.Now().Add(time.Hour)}})
	if token, err := held.get(t.Context()); token.Value != "valid" || err != nil {
		t.Errorf("with a token that is due for renewal: got %q, %v", token.Value, err)
	}
}

// This is for the race detector.
func TestOneDriverOpensClientsAtOnce(t *testing.T) {
	d := New(kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	var opening sync.WaitGroup
	for range 8 {
		opening.Go(func() {
			c, err := d.Open(kafka.Config{Brokers: []string{"127.0.0.1:1"}, Topic: "state"})
			if err != nil || c.Close() != nil {
				t.Errorf("cannot open and close: %v", err)
			}
		})
	}
	opening.Wait()
}
