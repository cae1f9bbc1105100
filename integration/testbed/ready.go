package testbed

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	neutral "github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/kafka/librdkafka"
)

const (
	startTimeout  = 3 * time.Minute  // three JVMs on two busy cores are slow
	answerTimeout = 15 * time.Second // for what should be running already
	probeTimeout  = time.Second
	probePause    = 50 * time.Millisecond
)

// awaitBrokers waits until the cluster at addr answers and counts the given nodes as live.
func awaitBrokers(ctx context.Context, addr string, nodeIDs ...int) error {
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{
		"bootstrap.servers":        addr,
		"reconnect.backoff.max.ms": 200,
		"log_level":                0, // refused connections are expected here
	})
	if err != nil {
		return err
	}
	defer admin.Close()

	err = poll(ctx, func() error {
		metadata, err := admin.GetMetadata(nil, false, int(probeTimeout.Milliseconds()))
		if err != nil {
			return err
		}
		for _, id := range nodeIDs {
			if !slices.ContainsFunc(metadata.Brokers, func(b kafka.BrokerMetadata) bool { return int(b.ID) == id }) {
				return fmt.Errorf("node %d has not joined", id)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("wait for Kafka at %s: %w", addr, err)
	}
	return nil
}

// CreateTopic creates a topic with the cluster's default replication factor,
// and returns once [AwaitTopic] would.
func CreateTopic(ctx context.Context, admin *kafka.AdminClient, name string, partitions int, config map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	results, err := admin.CreateTopics(ctx, []kafka.TopicSpecification{
		{Topic: name, NumPartitions: partitions, ReplicationFactor: -1, Config: config},
	})
	if err == nil && results[0].Error.Code() != kafka.ErrNoError {
		err = results[0].Error
	}
	if err == nil {
		err = AwaitTopic(ctx, admin, name, partitions)
	}
	if err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	return nil
}

// AwaitTopic returns once the leader of each partition answers for a new topic, and every broker knows it.
// Until then, a client that asks one which does not takes it for missing.
func AwaitTopic(ctx context.Context, admin *kafka.AdminClient, name string, partitions int) error {
	return poll(ctx, func() error {
		// ListOffsets goes by the client's cache, which may hold the topic as absent.
		metadata, err := admin.GetMetadata(&name, false, int(probeTimeout.Milliseconds()))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		_, err = neutral.CommittedOffsets(ctx, librdkafka.Admin(admin), name, int32(partitions), neutral.End)
		if err != nil || len(metadata.Brokers) == 1 {
			return err
		}
		return probeBrokers(ctx, metadata.Brokers, name)
	})
}

func probeBrokers(ctx context.Context, brokers []kafka.BrokerMetadata, topic string) error {
	var addrs []string
	for _, broker := range brokers {
		addrs = append(addrs, net.JoinHostPort(broker.Host, strconv.Itoa(broker.Port)))
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addrs...))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, broker := range client.SeedBrokers() {
		request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		response, err := request.RequestWith(ctx, broker)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) == 0 {
			return fmt.Errorf("a broker does not know topic %s", topic)
		}
	}
	return nil
}

func poll(ctx context.Context, probe func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, probe() },
		backoff.WithBackOff(backoff.NewConstantBackOff(probePause)), backoff.WithMaxElapsedTime(startTimeout))
	return err
}
