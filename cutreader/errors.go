//go:build cgo

package cutreader

import (
	"errors"
	"fmt"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

var (
	// ErrTopicMissing means that the cluster has no [Topic].
	ErrTopicMissing = errors.New("topic " + Topic + " does not exist: a krabka broker creates it; elsewhere, create it as a compacted topic and publish cuts to it")

	// ErrMalformed is wrapped by the errors of [Decode] and [Encode], and by [MalformedError].
	ErrMalformed = errors.New("malformed barrier record")

	// ErrStalled means that a read made no progress for the stall timeout. It is safe to try again.
	ErrStalled = errors.New("no progress")

	// errStale means that what has been read so far may no longer be what the topic says.
	errStale = errors.New("the topic was recreated, truncated or compacted under the reader")
)

// MalformedError locates a record of [Topic] that cannot be decoded. The record might have
// published or withdrawn a cut, so every read fails with this error for as long as it is there.
type MalformedError struct {
	Partition int32
	Offset    int64
	Err       error // what Decode said
}

// Error says where the record is and what is wrong with it.
func (e *MalformedError) Error() string {
	return fmt.Sprintf("partition %d, offset %d: %v", e.Partition, e.Offset, e.Err)
}

// Unwrap returns Err.
func (e *MalformedError) Unwrap() error {
	return e.Err
}

func hasCode(err error, codes ...kafka.ErrorCode) bool {
	kafkaErr, ok := errors.AsType[kafka.Error](err)
	return ok && !kafkaErr.IsFatal() && slices.Contains(codes, kafkaErr.Code())
}

// isTransient reports whether waiting may help. An error that is not listed fails the read, because
// after some, such as a batch that will not decompress, the client skips records and carries on.
func isTransient(err error) bool {
	return hasCode(err,
		// The connection.
		kafka.ErrTransport, kafka.ErrAllBrokersDown, kafka.ErrResolve, kafka.ErrNetworkException,
		kafka.ErrTimedOut, kafka.ErrTimedOutQueue, kafka.ErrRequestTimedOut,
		// A partition that is being created, moved or deleted.
		kafka.ErrBrokerNotAvailable, kafka.ErrLeaderNotAvailable, kafka.ErrNotLeaderForPartition,
		kafka.ErrReplicaNotAvailable, kafka.ErrOffsetNotAvailable, kafka.ErrKafkaStorageError,
		kafka.ErrFencedLeaderEpoch, kafka.ErrUnknownLeaderEpoch,
		kafka.ErrUnknownPartition, kafka.ErrUnknownTopicOrPart, kafka.ErrUnknownTopic, kafka.ErrUnknownTopicID,
		// The group, which the client looks up although the reader has no use for it.
		kafka.ErrGroupAuthorizationFailed, kafka.ErrCoordinatorNotAvailable, kafka.ErrNotCoordinator,
		kafka.ErrCoordinatorLoadInProgress, kafka.ErrWaitCoord)
}
