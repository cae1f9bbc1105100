//go:build integration

package integration

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/seenlog/seenlog/franz"
	neutral "github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/kafka/config"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/repository"
)

// refusalDeadline is shorter than any timeout of seenlog's, so a refusal that
// beats it came from the broker's answer and not from waiting.
const refusalDeadline = 9 * time.Second

// TestSecurity holds docs/reference/security.md to a real broker: each way in works, and
// each way of being refused is reported promptly, by its cause, without secrets.
func TestSecurity(t *testing.T) {
	// Neither a compiler nor the first election of a coordinator may run against the deadline of a refusal.
	seenlogBinary(t)
	_, err := suite.static()
	expect.NoError(t, err)
	broker := startSecuredBroker(t)
	expect.Eventually(t, "a group coordinator", func() bool {
		return kadm.NewClient(broker.client).FindGroupCoordinators(t.Context(), "any").Ok()
	})
	tests := map[string]func(*testing.T){
		"relay rights": broker.testRelayRights,
		"exactly once": broker.testExactlyOnceRights,
		"tokens":       broker.testTokens,
		"chart":        broker.testChartLogins,
	}
	for _, driver := range []string{onLibrdkafka, onFranzGo} {
		tests["consumer rights on "+driver] = broker.on(driver).testConsumerRights
		tests[driver] = func(t *testing.T) {
			t.Run("logins", broker.on(driver).testLogins)
			t.Run("refused logins", broker.on(driver).testRefusedLogins)
			t.Run("repository rights", broker.on(driver).testRepositoryRights)
		}
	}
	runTogether(t, tests)
}

// runTogether runs subtests that mostly wait. t.Parallel would run only as many as there are cores.
func runTogether(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func (b *securedBroker) testLogins(t *testing.T) {
	for name, logIn := range map[string]func(*testing.T, ...right) login{
		"TLS":           func(*testing.T, ...right) login { return b.tlsLogin() },
		"mutual TLS":    b.certificateLogin,
		"SCRAM-SHA-512": b.userWith,
		"PLAIN":         b.plainLogin,
		"OAUTHBEARER":   b.tokenLogin,
		"mutual TLS from files": func(t *testing.T, rights ...right) login {
			return b.certificateLogin(t, rights...).fromFiles(t)
		},
		"SCRAM-SHA-256": func(t *testing.T, rights ...right) login {
			return b.scramLogin(t, kafka.ScramMechanismSHA256, rights...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			topic := b.newTopic(t)
			l := logIn(t, repositoryRights(topic)...)
			if l.driver == onLibrdkafka {
				l.settings["debug"] = "conf,security,broker" // even its chatter must hold no secret
			}
			l.wantAccepted(t, exerciseRepository(topic))
		})
	}
}

func (b *securedBroker) testRefusedLogins(t *testing.T) {
	topic := b.newTopic(t)
	// The same name as the real one, or clients would not even offer its certificates.
	impostor := newAuthority(t, b.authority.cert.Subject.CommonName)
	stranger := impostor.issue(t, "stranger")
	const untrusted = "certificate verify failed|failed to verify certificate"

	for _, c := range []struct {
		name  string
		logIn func(*testing.T, ...right) login
		spoil func(*login)
		cause string
	}{
		{"wrong password", b.userWith, func(l *login) { l.settings["sasl.password"] = rand.Text() }, "invalid credentials"},
		{"unknown user", b.userWith, func(l *login) { l.settings["sasl.username"] = "nobody" }, "invalid credentials"},
		{"mechanism not offered", b.userWith, func(l *login) { l.settings["sasl.mechanism"] = "PLAIN" }, "unsupported.SASL.mechanism"},
		{"failing token source", b.tokenLogin, func(l *login) { l.tokens.down.Store(true) }, issuerDown},
		{"token of nobody", b.tokenLogin, func(l *login) { l.tokens.subject = "" }, "invalid_token"},
		{"untrusted broker", b.userWith, func(l *login) { l.settings["ssl.ca.pem"] = impostor.certPEM }, untrusted},
		{"broker under another name", b.userWith, func(l *login) {
			l.addr = strings.Replace(l.addr, "127.0.0.1", "localhost", 1)
		}, untrusted},
		{"plaintext on a TLS port", b.userWith, func(l *login) { l.settings = nil }, "security.protocol"},
		{"no SASL on a SASL port", b.userWith, func(l *login) { l.settings["security.protocol"] = "SSL" }, "security.protocol"},
		{"untrusted client", b.certificateLogin, func(l *login) {
			l.settings["ssl.certificate.pem"], l.settings["ssl.key.pem"] = stranger.certPEM, stranger.keyPEM
		}, "certificate"},
		{"no client certificate", b.certificateLogin, func(l *login) {
			delete(l.settings, "ssl.certificate.pem")
			delete(l.settings, "ssl.key.pem")
		}, "certificate"},
		{"another certificate's key", b.certificateLogin, func(l *login) { l.settings["ssl.key.pem"] = stranger.keyPEM }, "key"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := c.logIn(t, repositoryRights(topic)...)
			c.spoil(&l)
			l.wantRefused(t, exerciseRepository(topic), c.cause)
		})
	}
}

// A securedUse does one whole job through a login, and returns its first error.
type securedUse func(context.Context, login, zerolog.Logger) error

func (l login) open(ctx context.Context, topic string, logger zerolog.Logger) (*repository.Repository, error) {
	cfg := repository.Config{Brokers: []string{l.addr}, Topic: topic, Kafka: l.settings, OAuthToken: l.tokenSource(), Logger: logger}
	if l.driver == onFranzGo { // as the static CLI does
		given := map[string]string{}
		for name, value := range l.settings {
			given[neutral.CanonicalProperty(name)] = value.(string)
		}
		options, err := config.Options(given, cfg.OAuthToken != nil)
		if err != nil {
			return nil, err
		}
		cfg.Driver, cfg.Kafka = franz.Driver(options...), nil
	}
	return repository.Open(ctx, cfg)
}

// exerciseRepository makes each kind of call that reaches the broker.
func exerciseRepository(topic string) securedUse {
	return func(ctx context.Context, l login, logger zerolog.Logger) (err error) {
		repo, err := l.open(ctx, topic, logger)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, repo.Close()) }()

		id := rand.Text()
		for _, call := range []struct {
			name string
			run  func() (bool, error)
		}{
			{"Add", func() (bool, error) { return repo.Add(ctx, id) }},
			{"Remove", func() (bool, error) { return repo.Remove(ctx, id) }},
			{"Do", func() (bool, error) { return repo.Do(ctx, id, func(context.Context) error { return nil }) }},
			{"Sync", func() (bool, error) { return true, repo.Sync(ctx) }},
			{"Clear", func() (bool, error) { return true, repo.Clear(ctx) }},
		} {
			ok, err := call.run()
			if err != nil {
				return fmt.Errorf("%s: %w", call.name, err)
			}
			if !ok {
				return fmt.Errorf("%s answered false", call.name)
			}
		}
		return nil
	}
}

// wantAccepted fails the test unless the use succeeds, and returns what it logged.
func (l login) wantAccepted(t *testing.T, use securedUse) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var log capturedLog
	if err := use(ctx, l, zerolog.New(&log)); err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	l.wantNoSecretIn(t, log.String())
	return log.String()
}

// wantRefused fails the test unless the use fails promptly, with an error that matches every pattern.
func (l login) wantRefused(t *testing.T, use securedUse, patterns ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), refusalDeadline)
	defer cancel()
	var log capturedLog
	err := use(ctx, l, zerolog.New(&log))
	if err == nil {
		t.Fatal("it was accepted")
	}
	t.Log(err)
	if ctx.Err() != nil {
		t.Errorf("it was not refused within %v", refusalDeadline)
	}
	// Topics are named after their test, whose words must not pass for an explanation.
	message := ownTopicName.ReplaceAllString(err.Error(), "$1")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?i)" + ownTopicName.ReplaceAllString(pattern, "$1")).MatchString(message) {
			t.Errorf("the error does not say %q", pattern)
		}
	}
	l.wantNoSecretIn(t, err.Error()+log.String())
	if t.Failed() {
		t.Log(&log)
	}
}

var ownTopicName = regexp.MustCompile(`TestSecurity[\w-]*-([0-9a-f]{8})`)

func (l login) wantNoSecretIn(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, tokenHeader) {
		t.Error("a token was given away")
	}
	for _, setting := range []string{"sasl.password", "ssl.key.pem"} {
		secret, _ := l.settings[setting].(string)
		for line := range strings.Lines(secret) {
			if strings.Contains(text, strings.TrimSpace(line)) {
				t.Errorf("the value of %s was given away", setting)
			}
		}
	}
}

// A capturedLog is a buffer that many goroutines may use.
type capturedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *capturedLog) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

func (c *capturedLog) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}
