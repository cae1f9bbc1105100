//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const deniedPattern = "authoriz|denied"

// testMinimal shows that a set of rights is enough for a use, and that each of them is
// needed. The rights in given are always granted.
func (b *securedBroker) testMinimal(t *testing.T, rights map[string]right, use securedUse, given ...right) {
	t.Helper()
	allBut := func(missing string) (granted []right) {
		for name, r := range rights {
			if name != missing {
				granted = append(granted, r)
			}
		}
		return append(granted, given...)
	}
	for name, missing := range rights {
		t.Run("without "+name, func(t *testing.T) {
			b.userWith(t, allBut(name)...).wantRefused(t, use, deniedPattern, missing.name, fmt.Sprintf(`\b%s\b`, missing.operation))
		})
	}
	t.Run("with all", func(t *testing.T) { b.userWith(t, allBut("")...).wantAccepted(t, use) })
}

func (b *securedBroker) testRepositoryRights(t *testing.T) {
	topic := b.newTopic(t)
	b.testMinimal(t, map[string]right{
		"Read":  topicRight(kafka.ACLOperationRead, topic),
		"Write": topicRight(kafka.ACLOperationWrite, topic),
	}, exerciseRepository(topic))

	// Write on any topic earns a producer ID, so here the refusal comes a step later.
	t.Run("with Write on another topic", func(t *testing.T) {
		l := b.userWith(t, topicRight(kafka.ACLOperationRead, topic), topicRight(kafka.ACLOperationWrite, "another"))
		l.wantRefused(t, exerciseRepository(topic), deniedPattern, topic, `\bWrite\b`)
	})

	t.Run("without any", func(t *testing.T) {
		b.userWith(t).wantRefused(t, exerciseRepository(topic), deniedPattern, topic)
	})

	t.Run("a missing topic needs Create", func(t *testing.T) {
		missing := topicName(t)
		b.userWith(t, repositoryRights(missing)...).wantRefused(t, exerciseRepository(missing), deniedPattern, missing, `\bCreate\b`)
		withCreate := slices.Concat(repositoryRights(missing), []right{topicRight(kafka.ACLOperationCreate, missing)})
		b.userWith(t, withCreate...).wantAccepted(t, exerciseRepository(missing))
	})

	t.Run("without DescribeConfigs there is a warning", func(t *testing.T) {
		const warning = "DescribeConfigs"
		if log := b.userWith(t, repositoryRights(topic)...).wantAccepted(t, exerciseRepository(topic)); !strings.Contains(log, warning) {
			t.Errorf("no warning names %s:\n%s", warning, log)
		}
		withDescribe := slices.Concat(repositoryRights(topic), []right{topicRight(kafka.ACLOperationDescribeConfigs, topic)})
		if log := b.userWith(t, withDescribe...).wantAccepted(t, exerciseRepository(topic)); strings.Contains(log, warning) {
			t.Errorf("a warning names %s, which was granted:\n%s", warning, log)
		}
	})
}
