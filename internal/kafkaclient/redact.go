package kafkaclient

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// redactor hides the values of secret settings in text that librdkafka wrote.
type redactor struct {
	*strings.Replacer
}

func newRedactor(settings kafka.ConfigMap) redactor {
	var secrets []string
	for name, value := range settings {
		if text := fmt.Sprint(value); isSecret(name) && text != "" {
			secrets = append(secrets, text)
		}
	}
	// Longest first, or a secret that starts with another would keep its tail.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "[redacted]")
	}
	return redactor{strings.NewReplacer(pairs...)}
}

func isSecret(name string) bool {
	return slices.ContainsFunc(
		[]string{"password", "passphrase", "secret", "key.pem", "ssl_key", "jaas", "oauthbearer.config"},
		func(word string) bool { return strings.Contains(name, word) })
}

// clean returns err with no secret in its text.
func (r redactor) clean(err error) error {
	if text := r.Replace(err.Error()); text != err.Error() {
		return redactedError{text, err}
	}
	return err
}

type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }
