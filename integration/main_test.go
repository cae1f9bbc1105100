//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/uuid"

	"github.com/seenlog/seenlog/integration/testbed"
)

// suite is what all tests share. TestMain sets it before any of them runs.
var suite struct {
	brokers []string
	binary  func() (string, error)

	static   func() (string, error)            // the CLI without cgo, as in the static image
	postgres func() (*testbed.Postgres, error) // started by the first test that needs it
}

func TestMain(m *testing.M) {
	if spec := os.Getenv(dirRacerVariable); spec != "" {
		runDirRacer(spec)
		return
	}
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "integration:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) error {
	binDir, err := os.MkdirTemp("", "seenlog-bin-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(binDir)
	suite.binary = sync.OnceValues(func() (string, error) { return buildCLI(filepath.Join(binDir, "cgo"), "CGO_ENABLED=1") })
	suite.static = sync.OnceValues(func() (string, error) { return buildCLI(filepath.Join(binDir, "static"), "CGO_ENABLED=0") })

	broker, err := testbed.Start(context.Background())
	if err != nil {
		return err
	}
	suite.brokers = broker.Brokers
	fmt.Printf("integration: Kafka at %s, from %s\n", strings.Join(broker.Brokers, ","), broker.Route)

	var postgres *testbed.Postgres
	suite.postgres = sync.OnceValues(func() (_ *testbed.Postgres, err error) {
		postgres, err = testbed.StartPostgres(context.Background())
		return postgres, err
	})

	m.Run() // the testing package exits with its result
	return errors.Join(broker.Close(), postgres.Close())
}

func buildCLI(dir, variable string) (string, error) {
	binary := filepath.Join(dir, "seenlog")
	build := exec.Command("go", "build", "-C", "..", "-o", binary, "./cmd/seenlog")
	build.Env = append(os.Environ(), variable)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the CLI: %w\n%s", err, output)
	}
	return binary, nil
}

// seenlogBinary returns the path of the CLI, built once for the suite.
func seenlogBinary(t testing.TB) string {
	t.Helper()
	binary, err := suite.binary()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// brokers returns the shared broker's addresses. A test that restarts or
// configures a broker starts its own, with startCluster.
func brokers(t testing.TB) []string {
	t.Helper()
	return suite.brokers
}

// startCluster starts brokers on the local JVM that last as long as the test.
func startCluster(t testing.TB, opts testbed.Options) *testbed.Cluster {
	t.Helper()
	cluster, err := testbed.StartCluster(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

// admin returns a client of the shared broker that is closed with the test.
func admin(t testing.TB) *kafka.AdminClient {
	t.Helper()
	return adminOf(t, brokers(t))
}

func adminOf(t testing.TB, addrs []string) *kafka.AdminClient {
	t.Helper()
	client, err := kafka.NewAdminClient(&kafka.ConfigMap{
		"bootstrap.servers":        strings.Join(addrs, ","),
		"allow.auto.create.topics": false,
		"log_level":                3,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

var notInTopicNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// topicName returns a new name, for a topic or a group, without creating anything.
func topicName(t testing.TB) string {
	t.Helper()
	return fmt.Sprintf("%.150s-%.8s", notInTopicNames.ReplaceAllString(t.Name(), "-"), uuid.NewString())
}

// newTopic creates a topic on the shared broker, and returns its name once its leaders answer.
func newTopic(t testing.TB, partitions int, config map[string]string) string {
	t.Helper()
	name := topicName(t)
	if err := testbed.CreateTopic(t.Context(), admin(t), name, partitions, config); err != nil {
		t.Fatal(err)
	}
	return name
}

// awaitMetadata returns once the shared broker enforces every change that the controller has accepted. It shows a
// setting before it enforces it, but it applies changes in order, and topics before the settings of the same batch.
func awaitMetadata(t testing.TB) {
	t.Helper()
	newTopic(t, 1, nil)
	newTopic(t, 1, nil)
}
