package idempotency

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
)

const (
	keyHeader      = "Idempotency-Key"
	replayedHeader = "Idempotent-Replayed"
	maxKeyLength   = 255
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

// storedID is what the topic and the logs know a key by. A key holds no line break, so no two pairs
// give the same text. Hashed together, a random key also keeps a weak password from being guessed.
//
// This and digest are part of the stored format: a change would run every retry again, or refuse it.
func storedID(key, scope string) string {
	sum := sha256.Sum256([]byte(key + "\n" + scope))
	return "http:" + hex.EncodeToString(sum[:])
}

// digest tells a retry from another request. The key and the scope salt it, so that
// a reader of the topic cannot try out bodies, such as card numbers.
func digest(key, scope string, r *http.Request, body []byte) []byte {
	head := make([]byte, 0, 256)
	for _, part := range [...]string{key, scope, r.Method, target(r)} {
		head = append(append(strconv.AppendInt(head, int64(len(part)), 10), ':'), part...)
	}
	hash := sha256.New()
	hash.Write(head)
	hash.Write(body)
	return hash.Sum(nil)
}

// target is the path and the query as the client sent them, before a router stripped any prefix.
func target(r *http.Request) string {
	if strings.HasPrefix(r.RequestURI, "/") {
		return r.RequestURI
	}
	return r.URL.RequestURI()
}
