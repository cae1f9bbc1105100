package main

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/seenlog/seenlog/broadcast"
)

// jsonID is an ID in JSON, whose strings cannot hold bytes that are not UTF-8.
type jsonID struct {
	Text  string `json:"id,omitempty"`
	Bytes []byte `json:"id_base64,omitempty"`
}

func newJSONID(id string) jsonID {
	if utf8.ValidString(id) {
		return jsonID{Text: id}
	}
	return jsonID{Bytes: []byte(id)}
}

// shownRecord is what watch and why show of a record.
type shownRecord struct {
	Time      time.Time `json:"time"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Writer    string    `json:"writer"`
	Action    string    `json:"action"`
	jsonID
	TermSeconds float64 `json:"term_seconds,omitempty"`
	Error       string  `json:"error,omitempty"`
}

func showRecord(r broadcast.Record) shownRecord {
	shown := shownRecord{
		Time: r.Time.UTC(), Partition: r.Partition, Offset: r.Offset, Action: r.Action.String(),
		Writer: fmt.Sprintf("%016x", r.Token.Writer), TermSeconds: r.Term.Seconds(),
	}
	switch {
	case r.Err != nil:
		shown.Writer, shown.Error = "unknown", r.Err.Error()
	case r.Token.Writer == 0:
		shown.Writer = "camel"
	}
	return shown
}

// line returns the record's columns, with a last one if there is more to say.
func (s shownRecord) line(last string) string {
	if last != "" {
		last = "\t" + last
	}
	return fmt.Sprintf("%s\t%d@%d\t%s\t%s%s\n", formatTime(s.Time), s.Partition, s.Offset, s.Writer, s.Action, last)
}

// formatTime gives a time as --since takes it.
func formatTime(t time.Time) string {
	return t.UTC().Format("2006-01-02T15:04:05.000Z07:00")
}
