package demo

import (
	"errors"
	"io"
	"strings"
	"testing"
)

// The whole demo runs in the command's tests. This one shows that it can fail.
func TestTallyFailsUnlessEachIDCameOutOnce(t *testing.T) {
	for handled, want := range map[string]tally{
		"b a":   {distinct: 2, once: 2},
		"a b a": {distinct: 2, once: 1, twice: 1},
		"a":     {distinct: 2, once: 1, never: 1},
		"a b z": {distinct: 2, once: 3},
	} {
		got := tallyUp([]string{"a", "b", "a"}, strings.Fields(handled))
		if err := got.print(io.Discard); got != want || errors.Is(err, ErrNotOnce) != (handled != "b a") {
			t.Errorf("handled %q: got %+v, %v; want %+v", handled, got, err, want)
		}
	}
}
