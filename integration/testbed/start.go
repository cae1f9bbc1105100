package testbed

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
)

const (
	brokersVariable = "SEENLOG_TEST_BROKERS"
	imageVariable   = "SEENLOG_TEST_IMAGE"
	defaultImage    = "apache/kafka:4.4.0"
)

// Kafka is a suite's shared broker.
type Kafka struct {
	Brokers []string
	Route   string // where the broker came from, for the suite to print

	close func() error
}

// Start returns a broker by the first route that the machine offers: the
// addresses in SEENLOG_TEST_BROKERS, a container if Docker answers, or the local
// JVM. SEENLOG_TEST_IMAGE names another image, and makes Docker a requirement.
func Start(ctx context.Context) (*Kafka, error) {
	if list := os.Getenv(brokersVariable); list != "" {
		return useBrokers(ctx, list)
	}

	image := os.Getenv(imageVariable)
	noDocker := pingDocker(ctx)
	if noDocker == nil {
		return startContainer(ctx, cmp.Or(image, defaultImage))
	}
	if image != "" {
		return nil, fmt.Errorf("%s is set, but Docker does not answer: %w", imageVariable, noDocker)
	}

	cluster, err := StartCluster(ctx, Options{})
	if err != nil {
		return nil, fmt.Errorf("no broker: %s is not set, Docker does not answer (%w), and the local JVM failed: %w",
			brokersVariable, noDocker, err)
	}
	return &Kafka{Brokers: cluster.Brokers(), Route: "the local JVM", close: cluster.Close}, nil
}

// Close removes the broker, unless it was named in SEENLOG_TEST_BROKERS.
func (k *Kafka) Close() error { return k.close() }

func useBrokers(ctx context.Context, list string) (*Kafka, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := awaitBrokers(ctx, list); err != nil {
		return nil, fmt.Errorf("%s: %w", brokersVariable, err)
	}
	return &Kafka{Brokers: strings.Split(list, ","), Route: brokersVariable, close: func() error { return nil }}, nil
}
