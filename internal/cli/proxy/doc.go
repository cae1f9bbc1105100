// Package proxy puts the Idempotency-Key middleware before an HTTP service of any kind.
//
// A guarded request reaches the upstream at most once for each time that its key is claimed. If it
// certainly was not sent, the key is released. Otherwise something is stored: the upstream's response,
// or that the outcome is unknown.
package proxy
