package backup

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/repository"
)

// A repository's export has version 1, which every release reads. Version 2 adds the lines of a relay, which have fingerprints.
const (
	repositoryVersion = 1
	relayVersion      = 2
)

var errNotATime = errors.New(`"added" is not a time with its zone (as in "2026-03-01T09:00:00Z")`)

// entry is one ID of a window.
type entry struct {
	stored string    // as the topic holds it, with its scope
	added  time.Time // zero if it is unknown
	// started marks at-most-once work that has no result.
	started    bool
	attachment record.Attachment
	// fingerprint stands in for stored in a relay's export.
	fingerprint *record.Fingerprint
	// payloadDigest goes with a fingerprint, where the key alone is the ID.
	payloadDigest uint32
	// export is the first line of the export that this was read from, or nil. That line is an entry too, without an ID.
	export *firstLine
}

func (e *entry) hasID() bool { return e.stored != "" || e.fingerprint != nil }

func (e *entry) isFromRelayExport() bool { return e.export != nil && e.export.Version == relayVersion }

// firstLine opens an export, and lastLine shows that it is whole. A file made by hand needs neither.
type (
	firstLine struct {
		Version  int       `json:"seenlog_export"`
		Topic    string    `json:"topic"`
		Exported time.Time `json:"exported"`
		Rule     string    `json:"id_rule,omitempty"` // only in a relay's export
		// RetentionMS is how long a state topic remembered an ID: -1 for ever, and 0 if that is not known.
		RetentionMS int64 `json:"retention_ms,omitempty"`
	}
	lastLine struct {
		IDs int64 `json:"seenlog_export_end"`
	}
)

// idLine is an entry in JSON. What JSON cannot hold as text goes in the field that ends in _base64.
type idLine struct {
	ID          string `json:"id,omitempty"`
	IDBase64    []byte `json:"id_base64,omitempty"`
	Scope       string `json:"scope,omitempty"`
	ScopeBase64 []byte `json:"scope_base64,omitempty"`
	// Stored replaces the four above where no scope and ID give it, as when the ID was hashed to fit beside its scope.
	Stored []byte `json:"stored_base64,omitempty"`
	// Fingerprint, in hex, replaces all of the above in a relay's export.
	Fingerprint   string `json:"fingerprint,omitempty"`
	PayloadDigest uint32 `json:"payload_digest,omitempty"`
	Added         string `json:"added,omitempty"`

	Digest   []byte      `json:"digest_base64,omitempty"`
	Result   *[]byte     `json:"result_base64,omitempty"` // an empty result is a result
	TooLarge int         `json:"result_too_large,omitempty"`
	Origin   *originLine `json:"origin,omitempty"`
	Started  bool        `json:"started,omitempty"`
	Note     string      `json:"note,omitempty"`
}

type originLine struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func lineOf(e entry) idLine {
	l := idLine{Added: e.added.UTC().Format(time.RFC3339Nano), TooLarge: e.attachment.TooLarge}
	if e.fingerprint != nil {
		l.Fingerprint, l.PayloadDigest = hex.EncodeToString(e.fingerprint[:]), e.payloadDigest
		return l
	}
	l.Started, l.Note = e.started, strings.ToValidUTF8(e.attachment.Note, "?")
	if scope, id, _ := record.Unscoped(e.stored); record.CheckID(id) == nil && record.Scoped(scope, id) == e.stored {
		l.ID, l.IDBase64 = textOrBytes(id)
		l.Scope, l.ScopeBase64 = textOrBytes(scope)
	} else {
		l.Stored = []byte(e.stored)
	}
	if digest := e.attachment.Digest; digest.IsSet() {
		l.Digest = digest[:]
	}
	if e.attachment.HasResult {
		l.Result = new([]byte(e.attachment.Result))
	}
	if e.attachment.Origin.Topic != "" {
		l.Origin = new(originLine(e.attachment.Origin))
	}
	return l
}

// textOrBytes keeps U+FFFD out of text, since that is what tools leave of bytes that they cannot read.
func textOrBytes(value string) (string, []byte) {
	if strings.ContainsRune(value, utf8.RuneError) {
		return "", []byte(value)
	}
	return value, nil
}

func eitherOf(name, text string, bytes []byte) (string, error) {
	switch {
	case text != "" && len(bytes) > 0:
		return "", fmt.Errorf("it has both %s and %[1]s_base64; give one", name)
	case strings.ContainsRune(text, utf8.RuneError):
		return "", fmt.Errorf("the %s is not valid Unicode, or has U+FFFD in place of what was not; save the file as UTF-8, or use %[1]s_base64", name)
	}
	return text + string(bytes), nil
}

// entry puts an ID without a scope into the one given, and refuses that of another.
func (l *idLine) entry(into string) (e entry, err error) {
	e.added, err = parseAdded(l.Added)
	if err != nil {
		return e, err
	}
	if l.Fingerprint != "" {
		e.fingerprint, err = l.fingerprint()
	} else {
		e.stored, err = l.storedID(into)
	}
	if err != nil {
		return e, err
	}
	e.started, e.payloadDigest = l.Started, l.PayloadDigest
	e.attachment, err = l.attachment()
	return e, err
}

// parseAdded takes RFC 3339, and also the space and the zones that databases and strftime write.
// A time without a zone is refused: a wrong guess could leave out an ID as expired.
func parseAdded(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if added, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(text, " ", "T", 1)); err == nil {
			return added, nil
		}
	}
	return time.Time{}, fmt.Errorf("%w, but %.40q", errNotATime, text)
}

func (l *idLine) fingerprint() (*record.Fingerprint, error) {
	if l.ID+l.Scope != "" || len(l.IDBase64)+len(l.ScopeBase64)+len(l.Stored) > 0 {
		return nil, errors.New("it has a fingerprint beside an ID or a scope; give one")
	}
	decoded, err := hex.DecodeString(l.Fingerprint)
	if err != nil || len(decoded) != record.FingerprintSize {
		return nil, fmt.Errorf("a fingerprint has %d hexadecimal digits, unlike %.40q", 2*record.FingerprintSize, l.Fingerprint)
	}
	return new(record.Fingerprint(decoded)), nil
}

func (l *idLine) storedID(into string) (string, error) {
	id, badID := eitherOf("id", l.ID, l.IDBase64)
	scope, badScope := eitherOf("scope", l.Scope, l.ScopeBase64)
	if err := errors.Join(badID, badScope); err != nil {
		return "", err
	}
	stored := string(l.Stored)
	switch {
	case stored != "" && id+scope != "":
		return "", errors.New("it has stored_base64 beside an ID or a scope; give one")
	case stored != "":
		scope, _, _ = record.Unscoped(stored)
	case id == "":
		return "", errors.New(`it has no ID, or an empty one; write {"id":"order-17"}`)
	case len(scope) > record.MaxScopeLength:
		return "", fmt.Errorf("a scope's name has up to %d bytes, not %d", record.MaxScopeLength, len(scope))
	default:
		if record.CheckID(id) != nil { // an ID that is valid may be a hash already
			id = repository.FitID(id)
		}
		scope = cmp.Or(scope, into)
		stored = record.Scoped(scope, id)
	}
	if into != "" && scope != into {
		return "", fmt.Errorf("its scope is %q, and --scope or SEENLOG_SCOPE says %q; leave that out to keep each ID's own", scope, into)
	}
	return stored, record.CheckID(stored)
}

func (l *idLine) attachment() (a record.Attachment, err error) {
	switch {
	case len(l.Digest) != 0 && len(l.Digest) != len(a.Digest):
		return a, fmt.Errorf("a digest has %d bytes, not %d", len(a.Digest), len(l.Digest))
	case l.TooLarge < 0, l.TooLarge > 0 && l.Result != nil:
		return a, errors.New("result_too_large is the size of a result that the line does not have")
	case l.Origin != nil && (l.Origin.Topic == "" || l.Origin.Partition < 0 || l.Origin.Offset < 0):
		return a, errors.New("an origin has a topic, and a partition and an offset from 0 up")
	case l.Started && (l.Result != nil || l.TooLarge > 0 || l.Origin != nil):
		return a, errors.New("work that has only started has no result and no origin")
	case l.Note != "" && !l.Started, len(l.Note) > record.MaxNoteLength:
		return a, fmt.Errorf("a note has up to %d bytes, and belongs to work that has only started", record.MaxNoteLength)
	}
	a.Note = l.Note
	copy(a.Digest[:], l.Digest)
	a.TooLarge = l.TooLarge
	if l.Result != nil {
		a.Result, a.HasResult = string(*l.Result), true
	}
	if l.Origin != nil {
		a.Origin = record.Origin(*l.Origin)
	}
	return a, nil
}
