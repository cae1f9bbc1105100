//go:build cgo

package logging_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/idempotency"
	"github.com/seenlog/seenlog/internal/testing/faketest"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

func TestEachPublicSettingReachesSlog(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	broker, logs := kafkatest.New(t), &recordtest.Log{}
	logger := slog.New(slog.NewTextHandler(logs, nil))

	topic, err := broadcast.Connect(t.Context(), broadcast.Config{Brokers: broker.Brokers(), Topic: "a", Create: &broadcast.Spec{}, Slog: logger})
	must(err)
	defer topic.Close()
	repo, err := repository.Open(t.Context(), repository.Config{Brokers: broker.Brokers(), Topic: "b", Slog: logger})
	must(err)
	defer repo.Close()

	must(broker.CreateTopic("events", 1))
	records, withoutID := recordtest.New(t, broker.Brokers()), recordtest.Event(0, "x")
	withoutID.Headers = nil
	records.Write("events", withoutID)
	member, err := consumer.NewConsumer().WithBaseConfig(records.Config()).WithGroupID("g").WithRepository(repo).WithSlog(logger).
		WithSubscription(consumer.Subscription{Topic: "events"}).
		WithTarget(consumer.SubscriberFunc(func(context.Context, string, any, map[string]string) error { return nil })).Build()
	must(err)
	must(member.Start(t.Context()))
	defer func() { must(member.Stop()) }()

	middleware, err := idempotency.New(repo, idempotency.Config{Scope: idempotency.NoScope, Slog: logger})
	must(err)
	request := httptest.NewRequest(http.MethodPost, "/", nil)
	request.Header.Set("Idempotency-Key", "k")
	middleware.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("oops") })).ServeHTTP(httptest.NewRecorder(), request)

	for _, want := range []string{
		`level=ERROR msg="a response was not finished`,
		`level=INFO msg="created the state topic" topic=a`, `level=INFO msg="created the state topic" topic=b`, `level=WARN msg="a record has no ID`,
	} {
		faketest.Eventually(t, want, func() bool { return logs.Count(want) > 0 })
	}
}
