package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	brokersProperty = "bootstrap.servers"
	brokersVariable = "SEENLOG_BROKERS"
	propertyPrefix  = "SEENLOG_X_"
)

// connectionFlags say how to reach Kafka.
type connectionFlags struct {
	Brokers  []string       `group:"connection" short:"b" placeholder:"HOST:PORT" help:"Kafka brokers ($$SEENLOG_BROKERS)."`
	Property []propertyPair `group:"connection" short:"X" sep:"none" placeholder:"KEY=VALUE" help:"A librdkafka property, such as security.protocol=ssl; repeatable ($$SEENLOG_X_SECURITY_PROTOCOL and so on)."`
	Config   string         `group:"connection" short:"F" env:"SEENLOG_CONFIG" placeholder:"FILE" help:"A file of librdkafka properties, as for kcat."`
	Timeout  time.Duration  `group:"connection" env:"SEENLOG_TIMEOUT" default:"30s" help:"The longest wait for an answer from Kafka."`
	LogLevel string         `group:"connection" env:"SEENLOG_LOG_LEVEL" default:"warn" enum:"debug,info,warn,error,disabled" help:"What to log to stderr: ${enum}."`
}

// connection is what the flags, the variables and the properties file add up to.
type connection struct {
	brokers []string
	kafka   kafka.ConfigMap // without the brokers
	timeout time.Duration
	logger  zerolog.Logger
}

// connection merges the sources. The command line beats variables, which beat the file.
func (f *connectionFlags) connection(con *console) (connection, error) {
	level, err := zerolog.ParseLevel(f.LogLevel)
	if err != nil {
		return connection{}, usageErrorf("--log-level: %w", err)
	}
	if f.Timeout <= 0 {
		return connection{}, usageErrorf("--timeout must be above zero, not %s", f.Timeout)
	}

	merged := properties{}
	if f.Config != "" {
		if err := merged.readFile(f.Config); err != nil {
			return connection{}, usageErrorf("properties file: %w", err)
		}
	}
	merged.readVariables(os.Environ())
	for _, pair := range f.Property {
		merged.set(pair.key, pair.value)
	}
	if len(f.Brokers) > 0 {
		merged.set(brokersProperty, strings.Join(f.Brokers, ","))
	}

	brokers := strings.Fields(strings.ReplaceAll(merged[brokersProperty], ",", " "))
	if len(brokers) == 0 {
		return connection{}, usageErrorf(`no brokers: give --brokers HOST:PORT or set %s ("seenlog dev" runs a broker to try)`, brokersVariable)
	}
	delete(merged, brokersProperty)
	config := kafka.ConfigMap{}
	for key, value := range merged {
		config[key] = value
	}
	return connection{brokers: brokers, kafka: config, timeout: f.Timeout, logger: con.logger(level)}, nil
}

// properties are librdkafka's settings. A later one replaces an earlier one.
type properties map[string]string

func (p properties) set(key, value string) {
	// With both of a setting's names in one map, either might win.
	switch key {
	case "metadata.broker.list":
		key = brokersProperty
	case "sasl.mechanism":
		key = "sasl.mechanisms"
	}
	p[key] = value
}

type propertyPair struct{ key, value string }

// parsePair keeps the text out of its error: it may be a password.
func parsePair(text string) (propertyPair, error) {
	key, value, found := strings.Cut(text, "=")
	key = strings.TrimSpace(key)
	if !found || key == "" {
		return propertyPair{}, errors.New("expected KEY=VALUE")
	}
	return propertyPair{key, strings.TrimSpace(value)}, nil
}

// Decode refuses "-X sasl.password secret" before kong can quote the secret as a stray argument.
func (p *propertyPair) Decode(ctx *kong.DecodeContext) (err error) {
	*p, err = parsePair(ctx.Scan.Pop().String())
	return err
}

// readVariables takes SEENLOG_X_SASL_PASSWORD as sasl.password, and so on.
func (p properties) readVariables(environ []string) {
	toKey := strings.NewReplacer("__", "_", "_", ".")
	brokers := ""
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if key, ok := strings.CutPrefix(name, propertyPrefix); ok && value != "" {
			p.set(toKey.Replace(strings.ToLower(key)), value)
		} else if name == brokersVariable {
			brokers = value
		}
	}
	if brokers != "" {
		p.set(brokersProperty, brokers)
	}
}

// readFile reads kcat's format, which is not Java's: a backslash is
// an ordinary character, except that \: and \= stand for : and =.
func (p properties) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	unescape := strings.NewReplacer(`\:`, ":", `\=`, "=")
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(lines.Text())
		if line == "" || line[0] == '#' {
			continue
		}
		pair, err := parsePair(unescape.Replace(line))
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", path, number, err)
		}
		p.set(pair.key, pair.value)
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
