package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	brokersProperty   = "bootstrap.servers"
	mechanismProperty = "sasl.mechanisms"
	brokersVariable   = "SEENLOG_BROKERS"
	propertyPrefix    = "SEENLOG_X_"
)

// kafkaProperties are librdkafka's settings. A later one replaces an earlier one.
type kafkaProperties map[string]string

func (p kafkaProperties) set(key, value string) {
	p[canonicalProperty(key)] = value
}

// canonicalProperty picks one of a setting's names: with both in one map, either might win.
func canonicalProperty(key string) string {
	switch key {
	case "metadata.broker.list":
		return brokersProperty
	case "sasl.mechanism":
		return mechanismProperty
	}
	return key
}

type keyValue struct{ key, value string }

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
func (p kafkaProperties) readVariables(environ []string) {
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
func (p kafkaProperties) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	unescape := strings.NewReplacer(`\:`, ":", `\=`, "=")
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(lines.Text())
		if strings.Contains(line, "\r") { // a comment would swallow the rest of the file
			return fmt.Errorf("%s, line %d: lines end in CR alone; save the file with LF or CRLF", path, number)
		}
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
