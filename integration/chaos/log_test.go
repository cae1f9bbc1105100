//go:build integration

package chaos

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/integration/chaos/history"
)

// logLine is what is read back of a line in a replica's log.
type logLine struct {
	At                   time.Duration
	Process              uint16
	Partition            uint32
	Level, State, Driver string
	Message, Error       string
}

func (r *replica) logger(topic stateTopic) zerolog.Logger {
	driver := "librdkafka"
	if r.onFranz(topic) {
		driver = "franz-go"
	}
	return zerolog.New(logTap{r, topic}).With().Uint16("process", r.Process).Str("state", topic.name).Str("driver", driver).Logger().
		Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) { e.Int64("at", int64(r.Clock.now())) }))
}

// logTap writes a repository's log, and journals the lines that can excuse something.
type logTap struct {
	*replica
	topic stateTopic
}

func (l logTap) Write(text []byte) (int, error) {
	var line logLine
	if err := json.Unmarshal(text, &line); err != nil {
		return 0, err
	}
	for phrase, kind := range map[string]history.Kind{
		"gap in its offsets": history.Gap, "rebuilding the cache": history.Rebuild, "replacing the producer": history.NewProducer,
	} {
		if strings.Contains(line.Message, phrase) {
			l.journal.begin(l.topic).record(kind, line.Partition, history.True)
		}
	}
	return l.logs.Write(text)
}
