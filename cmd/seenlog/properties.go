package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/lines"
)

const (
	brokersProperty   = "bootstrap.servers"
	mechanismProperty = "sasl.mechanisms"
	protocolProperty  = "security.protocol"
	brokersVariable   = "SEENLOG_BROKERS"
	propertyPrefix    = "SEENLOG_X_"
)

// kafkaProperties are librdkafka's settings, under their canonical names.
type kafkaProperties map[string]string

// add takes a property of one source, within which no setting may have two values.
func (p kafkaProperties) add(key, value string) error {
	name := kafka.CanonicalProperty(key)
	if other := kafka.OtherForm(name); value != "" && p[other] != "" {
		return fmt.Errorf("%s and %s are both given; keep one", name, other)
	}
	if earlier, repeated := p[name]; repeated && earlier != value {
		return repeatError(name + kafka.AlsoNamed(name))
	}
	p[name] = value
	return nil
}

// override takes the properties of a source that counts for more.
func (p kafkaProperties) override(stronger kafkaProperties) {
	for name, value := range stronger {
		if value != "" {
			delete(p, kafka.OtherForm(name))
		}
	}
	maps.Copy(p, stronger)
}

// take removes a property that the CLI acts on in the driver's place.
func (p kafkaProperties) take(name string) string {
	value := p[name]
	delete(p, name)
	return value
}

type keyValue struct{ key, value string }

// lastOfEach loses nothing, since [eachKeyOnce] has refused a key with two values.
func lastOfEach(pairs []keyValue) map[string]string {
	values := map[string]string{}
	for _, pair := range pairs {
		values[pair.key] = pair.value
	}
	return values
}

// parsePair keeps the text out of its error: it may be a password.
func parsePair(text string) (keyValue, error) {
	key, value, found := strings.Cut(text, "=")
	key = strings.TrimSpace(key)
	if !found || key == "" {
		return keyValue{}, errors.New("expected KEY=VALUE")
	}
	return keyValue{key, strings.TrimSpace(value)}, nil
}

// Decode refuses "-X sasl.password secret" before kong can quote the secret as a stray argument.
func (p *keyValue) Decode(ctx *kong.DecodeContext) (err error) {
	*p, err = parsePair(ctx.Scan.Pop().String())
	return err
}

// readVariables takes SEENLOG_X_SASL_PASSWORD as sasl.password, and so on.
func (p kafkaProperties) readVariables(environ []string) error {
	toKey := strings.NewReplacer("__", "_", "_", ".")
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		key, isProperty := strings.CutPrefix(name, propertyPrefix)
		if name == brokersVariable {
			key, isProperty = brokersProperty, true
		}
		if !isProperty || value == "" {
			continue
		}
		if err := p.add(toKey.Replace(strings.ToLower(key)), withoutLineEnd(value)); err != nil {
			return fmt.Errorf("%s and another variable: %w", printable(name), err)
		}
	}
	return nil
}

// withoutLineEnd is for a variable that was filled from a file, as a Kubernetes Secret is.
func withoutLineEnd(value string) string { return strings.TrimRight(value, "\r\n") }

// readFile reads kcat's format, which is not Java's: a backslash is
// an ordinary character, except that \: and \= stand for : and =.
func (p kafkaProperties) readFile(path string) error {
	file, err := lines.Open(lines.Input{Name: path, Open: func() (io.ReadCloser, error) { return os.Open(path) }}, false)
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		line, err := file.Next()
		if _, bad := errors.AsType[*lines.Error](err); bad {
			return err
		}
		if err != nil {
			return nil
		}
		if err := p.addLine(strings.TrimSpace(string(line))); err != nil {
			return file.Fault(err)
		}
	}
}

func (p kafkaProperties) addLine(line string) error {
	if strings.Contains(line, "\r") { // a comment would swallow the lines after it
		return errors.New("lines end in CR alone; save the file with LF or CRLF")
	}
	if line == "" || line[0] == '#' {
		return nil
	}
	pair, err := parsePair(strings.NewReplacer(`\:`, ":", `\=`, "=").Replace(line))
	if err != nil {
		return err
	}
	return p.add(pair.key, pair.value)
}
