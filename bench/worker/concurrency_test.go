//go:build !release

package main

import (
	"fmt"
	"testing"

	"github.com/seenlog/seenlog/bench/load"
)

func TestTheCallLogRejects(t *testing.T) {
	for name, calls := range map[string]func(*callLog){
		"a repeat":   func(l *callLog) { l.begin("a", "k", 0)(); l.begin("a", "k", 1) },
		"an overlap": func(l *callLog) { l.begin("a", "k", 0); l.begin("b", "k", 1) },
		"disorder":   func(l *callLog) { l.begin("b", "k", 1)(); l.begin("a", "k", 0) },
		"too many": func(l *callLog) {
			for i := range load.Slots + 1 {
				l.begin(fmt.Sprint(i), fmt.Sprint(i), 0)
			}
		},
	} {
		var l callLog
		if calls(&l); l.fault == nil {
			t.Errorf("%s passes", name)
		}
	}
}
