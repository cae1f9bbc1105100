package repository

import (
	"strings"
	"testing"

	"github.com/seenlog/seenlog/broadcast"
)

func TestFitID(t *testing.T) {
	longest := strings.Repeat("x", MaxIDLength)
	for _, text := range []string{"", "a", "\x00", longest} {
		if got := FitID(text); got != text {
			t.Errorf("FitID(%.10q) = %q", text, got)
		}
	}
	seen := map[string]bool{}
	for _, text := range []string{longest + "x", longest + "y", "\x00seenlog/clear", FitID(longest + "x")} {
		id := FitID(text)
		if id == text || seen[id] || broadcast.CheckID(id) != nil {
			t.Errorf("FitID(%.10q) = %q is not a new, valid ID", text, id)
		}
		seen[id] = true
	}
	// Stored state depends on this exact form.
	if got, want := FitID("seenlog-sha256:"), "seenlog-sha256:2d95dcbc9a50d68721585d08d8c2162274e10eaa35d46980d844abe83e718773"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
