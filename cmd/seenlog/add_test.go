package main

import "testing"

func TestOnlyAddRefusesAPlaceholder(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	for _, args := range [][]string{{"a", "null"}, {"--parts", "a", "undefined"}, {"--base64", "AAAAAAAAAAAAAAAAAAAAAA=="}} {
		topic.run(t, "add", args...).expectFailure(t, exitUsage, "when it has no ID")
	}
	topic.filter(t, "a\nnull\nnull\n").expect(t, exitOK, "a\nnull\n")
	topic.run(t, "contains", "null").expect(t, exitOK, "seen\tnull\n")
	topic.run(t, "why", "null").expectPart(t, exitOK, "seen")
	topic.run(t, "remove", "null").expect(t, exitOK, "removed\tnull\n")
}
