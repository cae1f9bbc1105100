package record

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// These forms are stored state.
func TestScopedForms(t *testing.T) {
	for _, c := range [][3]string{
		{"", "order-1", "order-1"},
		{"billing", "order-1", "\x00seenlog:7:billing:order-1"},
		{"", "\x00seenlog:7:billing:order-1", "\x00seenlog:0::\x00seenlog:7:billing:order-1"},
		{"a", strings.Repeat("x", MaxIDLength), "\x00seenlog:1:a#a2e659dacb4691e887ac0139f8893d04764ee197d70fb73d3190d56113d18e3e"},
	} {
		if got := Scoped(c[0], c[1]); got != c[2] {
			t.Errorf("Scoped(%q, %.40q) = %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

// What can be undone is never the same for two pairs.
func TestScopedCanBeUndone(t *testing.T) {
	text := func(least int) *rapid.Generator[string] {
		pieces := rapid.SliceOfN(rapid.SampledFrom([]string{scopePrefix, "0", "1", ":", "#", "a", "\xff"}), least, 6)
		return rapid.Map(pieces, func(p []string) string { return strings.Join(p, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		scope, id := text(0).Draw(t, "scope"), text(1).Draw(t, "id")
		stored := Scoped(scope, id)
		if gotScope, gotID, hashed := Unscoped(stored); gotScope != scope || gotID != id || hashed || CheckID(stored) != nil {
			t.Fatalf("%q gives %q and %q", stored, gotScope, gotID)
		}
	})
}
