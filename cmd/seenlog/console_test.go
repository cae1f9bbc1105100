package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/repository"
)

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		"order 17": "order 17", "größe": "größe", `a\nb`: `a\nb`,
		"a\nb": `"a\nb"`, "\x1b[2J": `"\x1b[2J"`, "\xff": `"\xff"`, "a\u202eb": `"a\u202eb"`, "\u009b": `"\u009b"`,
		"": `""`, "a ": `"a "`, `"a\nb"`: `"\"a\\nb\""`,
	} {
		if got := printable(text); got != want {
			t.Errorf("printable(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestMessagesCannotDriveTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\r\u009b"
	var stderr strings.Builder
	con := newConsole(nil, nil, &stderr)
	con.report(errors.New(hostile))
	con.notef("%s", hostile)
	logger := con.logger(zerolog.WarnLevel)
	logger.Warn().Str("id", hostile).Err(errors.New(hostile)).Msg(hostile)
	if got := stderr.String(); strings.ContainsAny(got, "\x1b\r\u009b") || strings.Count(got, `a\x1b[2J\r\u009b`) != 5 {
		t.Errorf("got %q", got)
	}
}

func TestReplayBar(t *testing.T) {
	var terminal strings.Builder
	quick := newReplayBar(&terminal, time.Now().Add(time.Hour))
	quick.update(repository.Progress{Read: 1, Total: 4})
	quick.close()
	if terminal.Len() > 0 {
		t.Errorf("a short replay drew %q", terminal.String())
	}

	slow := newReplayBar(&terminal, time.Time{})
	slow.update(repository.Progress{Read: 3, Total: 4})
	slow.update(repository.Progress{Read: 2, Total: 8})
	slow.close()
	drawn := terminal.String()
	slow.update(repository.Progress{Read: 1, Total: 16})
	if !strings.Contains(drawn, "75%") || !strings.Contains(drawn, "25%") || terminal.String() != drawn {
		t.Errorf("drew %q", terminal.String())
	}
}
