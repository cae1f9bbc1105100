// Package logging lets a log/slog logger stand in for the zerolog logger that the code writes to.
package logging

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"strconv"
	"time"

	"github.com/rs/zerolog"
)

// FromSlog returns a logger whose lines become records of to, with their level, message and fields.
// A line at a level that to does not enable just then is never built. With nil, it returns otherwise.
func FromSlog(to *slog.Logger, otherwise zerolog.Logger) zerolog.Logger {
	if to == nil {
		return otherwise
	}
	b := bridge{to.Handler()}
	return zerolog.New(b).Sample(b)
}

// bridge is both the writer and the sampler, which zerolog asks before it builds a line.
type bridge struct {
	handler slog.Handler
}

func (b bridge) Sample(level zerolog.Level) bool {
	return b.handler.Enabled(context.Background(), slogLevel(level))
}

func (b bridge) Write(line []byte) (int, error) {
	return b.WriteLevel(zerolog.NoLevel, line)
}

func (b bridge) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	if !b.Sample(level) { // a derived logger may have a sampler of its own
		return len(line), nil
	}
	record := slog.NewRecord(time.Now(), slogLevel(level), "", 0)
	fields := fieldsOf(line)
	// zerolog writes the level first and the message last. Between them, those names are ordinary fields.
	if len(fields) > 0 && fields[0].Key == zerolog.LevelFieldName {
		fields = fields[1:]
	}
	if last := len(fields) - 1; last >= 0 && fields[last].Key == zerolog.MessageFieldName {
		record.Message, fields = fields[last].Value.String(), fields[:last]
	}
	record.AddAttrs(fields...)
	return len(line), b.handler.Handle(context.Background(), record)
}

func slogLevel(level zerolog.Level) slog.Level {
	switch level {
	case zerolog.TraceLevel:
		return slog.LevelDebug - 4
	case zerolog.DebugLevel:
		return slog.LevelDebug
	case zerolog.WarnLevel:
		return slog.LevelWarn
	case zerolog.ErrorLevel, zerolog.FatalLevel, zerolog.PanicLevel:
		return slog.LevelError
	default:
		return slog.LevelInfo
	}
}

// fieldsOf returns the members of a JSON object in their order. What is not one, as when zerolog
// is built to write CBOR, is passed on whole.
func fieldsOf(object []byte) (fields []slog.Attr) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return []slog.Attr{slog.String("line", string(object))}
	}
	for decoder.More() {
		token, _ := decoder.Token()
		key, named := token.(string)
		var raw json.RawMessage
		if !named || decoder.Decode(&raw) != nil {
			return []slog.Attr{slog.String("line", string(object))}
		}
		fields = append(fields, slog.Attr{Key: key, Value: valueOf(raw)})
	}
	return fields
}

func valueOf(raw json.RawMessage) slog.Value {
	if raw[0] == '{' {
		return slog.GroupValue(fieldsOf(raw)...)
	}
	// An offset may have more digits than a float64 holds.
	if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return slog.Int64Value(n)
	}
	if n, err := strconv.ParseUint(string(raw), 10, 64); err == nil {
		return slog.Uint64Value(n)
	}
	var value any
	if json.Unmarshal(raw, &value) != nil {
		return slog.StringValue(string(raw))
	}
	return slog.AnyValue(value)
}
