package main

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEventsAreAsTheMethodSays(t *testing.T) {
	source, far := eventSource{dice: rand.New(rand.NewPCG(1, 1))}, 0
	for range 100_000 {
		if source.ids-source.nextID() > 1001 {
			far++
		}
	}
	if source.events != 100_000 || source.ids != 90_000 || far < 4000 || far > 5000 {
		t.Errorf("%d events have %d IDs, and %d duplicates from far back", source.events, source.ids, far)
	}
	if value := fullEvent(1 << 40).Value; len(value) != eventSize || !json.Valid(value) {
		t.Errorf("a value is %d bytes: %s", len(value), value)
	}
}

func TestTallyAcceptsEachIDOnceAndNothingElse(t *testing.T) {
	a, b := fullEvent(10), fullEvent(11)
	for name, target := range map[string][]*kgo.Record{
		"right": {b, a}, "lost": {a}, "repeated": {a, b, a}, "one for the other": {a, a},
		"older": {a, b, fullEvent(9)}, "newer": {a, b, fullEvent(12)}, "no value": {a, event(11, nil)},
	} {
		tally := newTally(10, 12)
		for _, r := range target {
			tally.count(r)
		}
		if err := tally.err(); (err == nil) != (name == "right") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
