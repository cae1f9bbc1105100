package repository_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/seenlog/seenlog/internal/conformance"
	"github.com/seenlog/seenlog/kafkatest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func TestConformanceInMemory(t *testing.T) {
	conformance.RunInMemory(t)
}

func TestConformanceOnEmbeddedBroker(t *testing.T) {
	conformance.RunOnKafka(t, kafkatest.New(t).Brokers())
}
