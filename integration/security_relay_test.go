//go:build integration

package integration

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"
)

// testRelayRights also shows that the CLI takes a login from its variables.
func (b *securedBroker) testRelayRights(t *testing.T) {
	binary := seenlogBinary(t)
	source, target, state, group := b.newTopic(t), b.newTopic(t), b.newTopic(t), topicName(t)
	b.produce(t, source, "event")

	relayOneRecord := func(ctx context.Context, l login, logger zerolog.Logger) error {
		running, stop := context.WithCancel(ctx)
		defer stop()
		go func() {
			for ; running.Err() == nil; time.Sleep(50 * time.Millisecond) {
				if offset, _ := b.committedOffset(running, group); offset == 1 {
					stop()
				}
			}
		}()

		relay := exec.CommandContext(running, binary, "relay",
			"--brokers", l.addr, "--topic", state, "--from", source, "--to", target, "--group", group)
		relay.Cancel = func() error { return relay.Process.Signal(syscall.SIGTERM) }
		for name, value := range l.settings {
			relay.Env = append(relay.Env, fmt.Sprintf("SEENLOG_X_%s=%s", strings.ToUpper(strings.ReplaceAll(name, ".", "_")), value))
		}
		output, err := relay.CombinedOutput()
		logger.Info().Msg(string(output))
		if relay.ProcessState == nil || !relay.ProcessState.Success() {
			// The warnings before it name topics and rights too.
			lines := strings.Split(strings.TrimSpace(string(output)), "\n")
			return fmt.Errorf("%w: %s", err, lines[len(lines)-1])
		}
		return ctx.Err()
	}

	b.testMinimal(t, map[string]right{
		"Read on the source":  topicRight(kafka.ACLOperationRead, source),
		"Read on the group":   {kafka.ACLOperationRead, kafka.ResourceGroup, group},
		"Write on the target": topicRight(kafka.ACLOperationWrite, target),
	}, relayOneRecord, repositoryRights(state)...)
}
