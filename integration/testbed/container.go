package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/log"
	"github.com/testcontainers/testcontainers-go/wait"
)

const (
	containerPort       = "9092/tcp"
	containerProperties = "/tmp/server.properties"
	containerGoSignal   = "/tmp/start"
)

func pingDocker(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	provider, err := testcontainers.NewDockerProvider(testcontainers.WithLogger(log.NewNoopLogger()))
	if err != nil {
		return err
	}
	defer provider.Close()
	return provider.Health(ctx)
}

// startContainer runs a broker with our own command and settings, so any image
// serves that has sh and java on its PATH and Kafka's jars in /opt/kafka/libs.
func startContainer(ctx context.Context, image string) (*Kafka, error) {
	container, err := testcontainers.Run(ctx, image,
		testcontainers.WithLogger(log.NewNoopLogger()),
		testcontainers.WithEntrypoint("sh", "-c"),
		testcontainers.WithCmd(containerScript()),
		testcontainers.WithExposedPorts(containerPort),
		testcontainers.WithWaitStrategy(wait.ForMappedPort(containerPort)),
	)
	remove := func() error { return testcontainers.TerminateContainer(container) }

	var addr string
	if err == nil {
		addr, err = releaseBroker(ctx, container)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s (%s names another image): %w", image, imageVariable, err), remove())
	}
	return &Kafka{Brokers: []string{addr}, Route: "testcontainers, image " + image, close: remove}, nil
}

// containerScript holds the broker back until its settings arrive: they name
// the mapped port, which is known only once the container runs.
func containerScript() string {
	java := func(args []string) string {
		return strings.Join(slices.Concat([]string{"java", "-cp", "'/opt/kafka/libs/*'"}, jvmFlags(defaultHeapMiB, false), args), " ")
	}
	return fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done; %s && exec %s",
		containerGoSignal, java(formatArgs(containerProperties)), java(serveArgs(containerProperties)))
}

// releaseBroker hands the container its settings, and returns its address once it serves clients.
func releaseBroker(ctx context.Context, container testcontainers.Container) (string, error) {
	addr, err := container.PortEndpoint(ctx, containerPort, "")
	if err != nil {
		return "", err
	}
	properties := brokerProperties(0, "/tmp/data", []string{"0@127.0.0.1:9094"}, []listener{
		{name: clientListener, protocol: "PLAINTEXT", bind: ":9092", advertised: addr},
		{name: internalListener, protocol: "PLAINTEXT", bind: "127.0.0.1:9093", advertised: "127.0.0.1:9093"},
		{name: controllerListener, protocol: "PLAINTEXT", bind: "127.0.0.1:9094", advertised: "127.0.0.1:9094"},
	})
	if err := container.CopyToContainer(ctx, formatProperties(properties), containerProperties, 0o644); err != nil {
		return "", err
	}
	if err := container.CopyToContainer(ctx, nil, containerGoSignal, 0o644); err != nil {
		return "", err
	}
	if err := awaitBrokers(ctx, addr, 0); err != nil {
		return "", fmt.Errorf("%w\n%s", err, containerLog(context.WithoutCancel(ctx), container))
	}
	return addr, nil
}

func containerLog(ctx context.Context, container testcontainers.Container) string {
	logs, err := container.Logs(ctx)
	if err != nil {
		return err.Error()
	}
	defer logs.Close()
	text, _ := io.ReadAll(logs) // part of a log is better than none
	return tail(text)
}
