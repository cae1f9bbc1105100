package idempotency

import (
	"regexp"
	"strings"

	"github.com/google/uuid"
)

const (
	defaultKeyHeader = "Idempotency-Key"
	replayedHeader   = "Idempotent-Replayed"
	maxKeyLength     = 255
)

// parseKey takes a structured-field string (RFC 9651), or the same text bare, as most clients send it.
func parseKey(values []string) (key string, ok bool) {
	if len(values) != 1 {
		return "", false
	}
	key = strings.Trim(values[0], " \t")
	if quoted, isQuoted := strings.CutPrefix(key, `"`); isQuoted {
		if key, ok = unquote(quoted); !ok {
			return "", false
		}
	}
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	return key, key != "" && len(key) <= maxKeyLength && !strings.ContainsFunc(key, unprintable)
}

// unquote reads what follows an opening quote.
func unquote(quoted string) (text string, ok bool) {
	var out strings.Builder
	for i := 0; i < len(quoted); i++ {
		switch quoted[i] {
		case '"':
			return out.String(), i == len(quoted)-1
		case '\\':
			if i++; i == len(quoted) || quoted[i] != '"' && quoted[i] != '\\' {
				return "", false
			}
		}
		out.WriteByte(quoted[i])
	}
	return "", false
}

// ulid matches one that was made from 2022 to 2039. A wider pattern would match order numbers that are padded with zeros.
var ulid = regexp.MustCompile(`(?i)^01[G-HJKMNP-TV-Z][0-9A-HJKMNP-TV-Z]{23}$`)

// isRandom is true for a ULID, and a UUID of version 4 or 7, which no two callers choose by chance. Without its dashes a
// UUID looks like a hash, and two callers may well hash one order number. With a prefix it may name a thing that both know.
func isRandom(key string) bool {
	const shortest, longest = len("00000000-0000-0000-0000-000000000000"), len("urn:uuid:00000000-0000-0000-0000-000000000000")
	if len(key) < shortest || len(key) > longest {
		return ulid.MatchString(key)
	}
	id, err := uuid.Parse(key)
	return err == nil && id.Variant() == uuid.RFC4122 && (id.Version() == 4 || id.Version() == 7)
}
