// Package oauth describes where a client's SASL/OAUTHBEARER tokens come from, for
// clusters that settings alone cannot reach, such as Amazon MSK with IAM and
// Google's managed Kafka.
package oauth

import (
	"context"
	"time"
)

// Token is a bearer token.
type Token struct {
	// Value is the token itself. It never reaches a log or an error.
	Value string
	// Expiry is when the token runs out. The zero time means that it is not known,
	// and the source is then asked again within a minute.
	Expiry time.Time
	// Extensions are SASL extensions, such as Confluent Cloud's logicalCluster.
	Extensions map[string]string
}

// Source returns a token that is valid now. Each Kafka client calls it before it
// connects and before its token runs out, so it must be safe for concurrent use.
// After an error it is called again.
type Source func(ctx context.Context) (Token, error)
