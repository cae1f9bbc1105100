//go:build integration

package integration

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/oauth"
)

const (
	tokenHeader = "eyJhbGciOiJub25lIn0" // {"alg":"none"}
	issuerDown  = "the identity provider is down"
)

// An issuer makes unsigned JWTs for one user.
type issuer struct {
	subject  string
	lifetime time.Duration
	down     atomic.Bool
}

// tokenLogin makes a new user that has exactly these rights.
func (b *securedBroker) tokenLogin(t *testing.T, rights ...right) login {
	t.Helper()
	l := b.loginAt("BEARER", kafka.ConfigMap{"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"})
	l.tokens = &issuer{subject: rand.Text(), lifetime: time.Hour}
	b.grant(t, "User:"+l.tokens.subject, rights)
	return l
}

func (l login) tokenSource() oauth.Source {
	if l.tokens == nil {
		return nil
	}
	return l.tokens.issue
}

func (i *issuer) issue(context.Context) (oauth.Token, error) {
	if i.down.Load() {
		return oauth.Token{}, errors.New(issuerDown)
	}
	expiry := time.Now().Add(i.lifetime).Truncate(time.Second)
	claims := fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, i.subject, expiry.Unix())
	return oauth.Token{Value: tokenHeader + "." + base64.RawURLEncoding.EncodeToString(claims) + ".", Expiry: expiry}, nil
}

// file keeps a fresh token in a file, as a sidecar would.
func (i *issuer) file(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "token")
	renew := func() {
		token, err := i.issue(t.Context())
		if err := errors.Join(err, os.WriteFile(path+".new", []byte(token.Value+"\n"), 0o600), os.Rename(path+".new", path)); err != nil {
			t.Error(err)
		}
	}
	renew()
	var renewing sync.WaitGroup
	t.Cleanup(renewing.Wait)
	renewing.Go(func() {
		for {
			select {
			case <-time.After(200 * time.Millisecond):
				renew()
			case <-t.Context().Done():
				return
			}
		}
	})
	return path
}

// outliveTokens waits until every token that was issued so far has run out.
func (i *issuer) outliveTokens() {
	time.Sleep(i.lifetime)
}
