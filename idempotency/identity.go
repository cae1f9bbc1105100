package idempotency

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
)

const (
	idPrefix = "http:"
	// callerLength is how many hex digits of a hash stand for the caller in a stored response.
	callerLength = 32
	maxNote      = 200
	maxRouteWord = 24
)

// An identity says whose request this is, and what the topic and the logs know it by.
// All that is hashed here is part of the stored format: a change would run every retry again.
type identity struct {
	key, scope string
	id         string
	// shared says that id is the same for every caller, so that a retry under a refreshed token finds it.
	// The digest covers the caller, and so keeps the response from all the others.
	shared bool
	// idV1 is the ID under which format 1 stored the key. It knows the caller, and no host.
	idV1 string
}

func identify(cfg *Config, r *http.Request, key, scope string) identity {
	who := identity{key: key, scope: scope, idV1: hashID(key, scope)}
	host, forwardedHost := "", ""
	if !cfg.IgnoreHost {
		host, forwardedHost = hostName(r.Host), hostName(r.Header.Get("X-Forwarded-Host"))
	}
	if cfg.Webhook {
		// One event may go to several endpoints, and a 2xx from one must not use up its ID at another.
		who.id = hashID("", "webhook", host, forwardedHost, r.Method, target(r), strconv.Quote(key), scope)
		return who
	}
	// A load balancer that sets this header may name the replica in Host.
	if forwardedHost != "" {
		host = forwardedHost
	}
	if cfg.KeyField != "" {
		// A field names a thing, such as an order, which two callers may both know. It may also hold a line feed.
		who.id = hashID("", "field", host, strconv.Quote(key), scope)
	} else if who.shared = isRandom(key); who.shared {
		who.id = hashID("", "uuid", host, key)
	} else {
		who.id = hashID("", "key", host, key, scope)
	}
	return who
}

// caller stands for the scope. It is salted with the key, so that a reader of the topic cannot try out passwords.
func (who *identity) caller() string { return who.idV1[len(idPrefix):][:callerLength] }

// hashID joins lines, of which only the last may hold a line feed, so that no two lists give the same text.
// No key is empty, so a list that starts with an empty line is never one of format 1.
func hashID(lines ...string) string {
	text := make([]byte, 0, 512)
	for _, line := range lines {
		text = append(append(text, line...), '\n')
	}
	sum := sha256.Sum256(text[:len(text)-1])
	return string(hex.AppendEncode(append(text[:0], idPrefix...), sum[:]))
}

// hostName is empty for an address or localhost, and has no port: those tell
// replicas apart, not services, and a retry may go to another replica.
func hostName(host string) string {
	host, _, _ = strings.Cut(host, ",")
	host = strings.TrimSpace(host)
	if host == "" || host[0] == '[' {
		return ""
	}
	host, _, _ = strings.Cut(host, ":")
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if host == "localhost" || strings.Trim(host, "0123456789.") == "" {
		return ""
	}
	return host
}

// note tells an operator what kind of request has an unknown outcome, as in "POST shop.example/orders/*/refund".
// It is stored in the clear, so it leaves out the query, and each part of the path that could be a token or name a person's record.
func note(r *http.Request) string {
	text := make([]byte, 0, maxNote)
	text = append(append(append(text, r.Method...), ' '), hostName(r.Host)...)
	path, _, _ := strings.Cut(target(r), "?")
	for segment := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if !isRouteWord(segment) {
			segment = "*"
		}
		text = append(append(text, '/'), segment...)
	}
	return string(text[:min(len(text), maxNote)])
}

// isRouteWord is true for short words in lower case, and for versions such as v1.
func isRouteWord(segment string) bool {
	if len(segment) == len("v1") && segment[0] == 'v' && segment[1] >= '0' && segment[1] <= '9' {
		return true
	}
	return len(segment) <= maxRouteWord && strings.Trim(segment, "abcdefghijklmnopqrstuvwxyz-_") == ""
}
