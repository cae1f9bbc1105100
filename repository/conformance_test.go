package repository_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/seenlog/seenlog/internal/testing/conformance"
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

func TestLongReplayStaysFlat(t *testing.T) {
	conformance.LongReplayStaysFlat(t, kafkatest.New(t).Brokers(), 100_000)
}

// In memory, because the embedded broker keeps its log on the same heap.
func TestClearLeavesNothing(t *testing.T) {
	conformance.ClearLeavesNothing(t, nil)
}
