package broadcast

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/kafkaclient"
	"github.com/seenlog/seenlog/oauth"
)

// DefaultTimeout bounds each wait for Kafka. It outlasts a leader election.
const DefaultTimeout = 30 * time.Second

// Config says how to reach a state topic. Zero values are defaults.
type Config struct {
	// Brokers are the bootstrap addresses, as host:port.
	Brokers []string
	// Topic is the state topic's name.
	Topic string
	// Driver is the Kafka client: by default librdkafka with cgo, and franz-go without.
	Driver Driver
	// Kafka holds librdkafka settings, such as those for TLS and SASL. Another driver refuses them.
	Kafka KafkaSettings
	// OAuthToken supplies the tokens for SASL/OAUTHBEARER, which the settings must choose.
	OAuthToken oauth.Source
	// Logger gets warnings and librdkafka's logs. The default logs nothing.
	Logger zerolog.Logger
	// Timeout bounds each wait for Kafka. The default is DefaultTimeout.
	Timeout time.Duration
	// ReadOnly makes Publish fail, and rules out Create.
	ReadOnly bool
	// Create says how to create the topic if it is missing. With nil, a missing
	// topic is an error.
	Create *Spec
}

// Check reports every fault in the configuration that shows without connecting.
func (c Config) Check() error {
	faults := []error{checkTopicName(c.Topic)}
	if c.Timeout < 0 || c.Timeout > time.Hour {
		faults = append(faults, fmt.Errorf("a timeout of %v is not from 0 to 1h", c.Timeout))
	}
	if c.Create != nil {
		faults = append(faults, c.Create.check())
	}
	required := producerRequired()
	maps.Copy(required, consumerRequired())
	options := kafkaclient.Options{Brokers: c.Brokers, User: c.Kafka, Required: required}
	return errors.Join(append(faults, options.Check())...)
}

func checkTopicName(name string) error {
	const legal = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	switch {
	case name == "":
		return errors.New("no topic: name the state topic")
	case len(name) > 249, name == ".", name == "..", strings.Trim(name, legal) != "":
		return fmt.Errorf("%q is not a Kafka topic name: use up to 249 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

func (c Config) timeout() time.Duration {
	return cmp.Or(c.Timeout, DefaultTimeout)
}

func producerRequired() kafka.ConfigMap {
	return kafka.ConfigMap{
		"enable.idempotence":       true, // a resent add must not land after a remove
		"acks":                     "all",
		"allow.auto.create.topics": false, // the broker would create it uncompacted
		"transactional.id":         nil,

		// After giving up one record, librdkafka sends the others under a new epoch, so
		// those that were stored are stored again. It must never give up, or else stop.
		"message.timeout.ms":       0,
		"message.send.max.retries": math.MaxInt32,
		"enable.gapless.guarantee": true,

		// Reading back confirms a write, so reports of success would only cost
		// time. The Go client turns down the bool, since it would leak each
		// message's Opaque and channel; we use neither.
		"delivery.report.only.error": "true",
		"go.delivery.report.fields":  "none",
	}
}

func consumerRequired() kafka.ConfigMap {
	return kafka.ConfigMap{
		"auto.offset.reset":        "error", // any other value skips or repeats state in silence
		"allow.auto.create.topics": false,
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"enable.partition.eof":     true,
		"isolation.level":          "read_committed", // an aborted add must not drop a message
	}
}

// connectionDefaults make a client notice a lost broker in seconds, not minutes.
func connectionDefaults() kafka.ConfigMap {
	return kafka.ConfigMap{
		"socket.timeout.ms":                  10_000,
		"socket.connection.setup.timeout.ms": 10_000,
		"reconnect.backoff.max.ms":           1000,
		"topic.metadata.refresh.interval.ms": 5000,
	}
}

func (c Config) producerOptions() kafkaclient.Options {
	defaults := connectionDefaults()
	maps.Copy(defaults, kafka.ConfigMap{
		"linger.ms":                    0,
		"queue.buffering.max.messages": math.MaxInt32, // the repository bounds what is under way
	})
	options := kafkaclient.Options{Brokers: c.Brokers, User: c.Kafka, Token: c.OAuthToken, Defaults: defaults, Required: producerRequired(), Logger: c.Logger}
	if c.ReadOnly { // asking for a producer ID would need the right to write
		options.User = maps.Clone(c.Kafka)
		for _, name := range []string{"enable.idempotence", "enable.gapless.guarantee"} {
			delete(options.User, name)
			options.Required[name] = false
		}
	}
	return options
}

func (c Config) consumerOptions() kafkaclient.Options {
	defaults := connectionDefaults()
	maps.Copy(defaults, kafka.ConfigMap{
		"group.id":                   "seenlog", // the client insists on one; the group is never joined
		"fetch.wait.max.ms":          100,       // a seek waits behind an idle fetch
		"fetch.error.backoff.ms":     50,
		"fetch.queue.backoff.ms":     2,
		"queued.min.messages":        20_000,
		"queued.max.messages.kbytes": 16 << 10,
	})
	return kafkaclient.Options{Brokers: c.Brokers, User: c.Kafka, Token: c.OAuthToken, Defaults: defaults, Required: consumerRequired(), Logger: c.Logger}
}
