package librdkafka

import (
	"errors"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/driver"
	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// classify gives an error the classes that its code has in any request.
func classify(err error) error {
	cause, _ := errors.AsType[kafka.Error](err)
	switch cause.Code() {
	case kafka.ErrUnknownTopicOrPart:
		return driver.Classify(err, driver.ErrMissing, driver.ErrPassing)
	case kafka.ErrTopicAlreadyExists:
		return driver.Classify(err, driver.ErrExists)
	case kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed:
		return driver.Classify(err, driver.ErrUnauthorized)
	case kafka.ErrUnsupportedFeature:
		return driver.Classify(err, driver.ErrUnsupported)
	case kafka.ErrTransport, kafka.ErrTimedOut, kafka.ErrTimedOutQueue, kafka.ErrAllBrokersDown,
		kafka.ErrDestroy, kafka.ErrDestroyBroker, kafka.ErrRequestTimedOut, kafka.ErrNetworkException,
		kafka.ErrLeaderNotAvailable, kafka.ErrNotLeaderForPartition, kafka.ErrOffsetNotAvailable,
		kafka.ErrUnknownTopic, kafka.ErrUnknownPartition, kafka.ErrUnknownTopicID,
		kafka.ErrFencedLeaderEpoch, kafka.ErrUnknownLeaderEpoch, kafka.ErrNotController,
		kafka.ErrReplicaNotAvailable, kafka.ErrBrokerNotAvailable, kafka.ErrKafkaStorageError,
		kafka.ErrNoent: // no partition has a leader
		return driver.Classify(err, driver.ErrPassing)
	}
	return err
}

// classifyWrite also tells a refusal from a failure.
func classifyWrite(err error) error {
	switch {
	case kafkaclient.HasCode(err, kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge):
		return driver.Classify(fmt.Errorf("%w; set the client's message.max.bytes no higher than the topic's "+
			"max.message.bytes, and both above the longest ID", err), driver.ErrRefused, driver.ErrTooLarge)
	case kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed,
		kafka.ErrInvalidRecord, kafka.ErrInvalidTimestamp, kafka.ErrPolicyViolation, kafka.ErrInvalidRequiredAcks,
		kafka.ErrUnsupportedCompressionType, kafka.ErrUnsupportedForMessageFormat):
		return driver.Classify(classify(err), driver.ErrRefused)
	}
	return err
}

// failure turns the client's "no error" value into nil.
func failure(err kafka.Error) error {
	if err.Code() == kafka.ErrNoError {
		return nil
	}
	return classify(err)
}

// only returns the answer to a request that asked one question.
func only[T any](answers []T, err error) (answer T, _ error) {
	switch {
	case err != nil:
		return answer, classify(err)
	case len(answers) != 1:
		return answer, fmt.Errorf("the broker gave %d answers to one question", len(answers))
	}
	return answers[0], nil
}
