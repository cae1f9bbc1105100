package franzgo

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/seenlog/seenlog/internal/driver"
)

// brokerError is nil for the code of success.
func brokerError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		err = fmt.Errorf("%w %q", err, *message)
	}
	return classify(err)
}

// classify gives an error its classes. One without a code of Kafka's comes from
// the network or the login, and the next connection may do better.
func classify(err error) error {
	_, hasCode := errors.AsType[*kerr.Error](err)
	switch {
	case err == nil:
		return nil
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID):
		return driver.Classify(err, driver.ErrMissing, driver.ErrPassing)
	case isAny(err, kerr.TopicAlreadyExists):
		return driver.Classify(err, driver.ErrExists)
	case isAny(err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed):
		return driver.Classify(err, driver.ErrUnauthorized)
	case isAny(err, kerr.UnsupportedVersion), strings.Contains(err.Error(), "broker is too old"): // franz-go does not export that error
		return driver.Classify(err, driver.ErrUnsupported)
	case !hasCode, kerr.IsRetriable(err), isRefusedLogin(err), isAny(err, kerr.BrokerNotAvailable, kerr.FencedLeaderEpoch, kerr.RebootstrapRequired):
		return driver.Classify(err, driver.ErrPassing)
	}
	return err
}

// writeError tells a record that the broker turned down from a writer that lost its way.
func writeError(err error) error {
	switch {
	case isAny(err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed):
		return driver.Classify(err, driver.ErrRefused, driver.ErrUnauthorized)
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return driver.Classify(fmt.Errorf("%w; set kgo.ProducerBatchMaxBytes no higher than the topic's max.message.bytes, "+
			"and both above the longest ID", err), driver.ErrRefused, driver.ErrTooLarge)
	case isAny(err, kerr.InvalidRecord, kerr.CorruptMessage, kerr.InvalidTimestamp, kerr.PolicyViolation, kerr.InvalidRequiredAcks,
		kerr.UnsupportedCompressionType, kerr.UnsupportedForMessageFormat):
		return driver.Classify(err, driver.ErrRefused)
	}
	return err
}

func isRefusedLogin(err error) bool {
	return isAny(err, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
