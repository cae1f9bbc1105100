package main

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/seenlog/seenlog/internal/cli/proxy"
	"github.com/seenlog/seenlog/repository"
)

// proxyKeyFlags say what makes two requests the same.
type proxyKeyFlags struct {
	ScopeHeader   string `placeholder:"NAME" help:"The header that tells callers apart, such as Authorization."`
	NoScopeHeader bool   `help:"Let all callers share their keys, and so read each other's responses."`
	IgnoreHost    bool   `help:"Let all host names share their keys, for one service that has several."`
	KeyHeader     string `placeholder:"NAME" xor:"key" help:"The header that holds the key; by default, Idempotency-Key."`
	KeyField      string `placeholder:"PATH" xor:"key" help:"The field of a JSON body that holds the key, such as id or order.id."`
	RequireKey    bool   `help:"Answer a POST or PATCH without a key with 400, instead of passing it on."`
	Webhook       bool   `help:"Take a sender's redeliveries: store only a 2xx, compare no bodies, and repeat an unknown outcome. Implies --require-key, and needs no --scope-header."`
	KeyOptional   bool   `help:"With --webhook, pass a delivery without an ID on, for a sender whose handshake has none."`
}

var headerName = regexp.MustCompile(`^[\w!#$%&'*+.^|~-]+$`)

func (f proxyKeyFlags) applyTo(cfg *proxy.Config) error {
	scoped := f.ScopeHeader != ""
	switch {
	case scoped && f.NoScopeHeader, !scoped && !f.NoScopeHeader && !f.Webhook:
		return usageErrorf("give either --scope-header NAME, such as Authorization, or --no-scope-header if callers may read each other's responses")
	case scoped && (!headerName.MatchString(f.ScopeHeader) || strings.EqualFold(f.ScopeHeader, "Host")):
		return usageErrorf("--scope-header takes the name of a header other than Host, without a colon or a value")
	case f.KeyHeader != "" && !headerName.MatchString(f.KeyHeader):
		return usageErrorf("--key-header takes the name of a header, without a colon or a value")
	case f.KeyOptional && (f.RequireKey || !f.Webhook):
		return usageErrorf("--key-optional goes with --webhook, and not with --require-key")
	case f.Webhook && f.KeyHeader == "" && f.KeyField == "":
		return usageErrorf("--webhook needs to know where a delivery's ID is: give --key-header NAME, such as X-GitHub-Delivery, or --key-field PATH, such as id")
	}
	cfg.ScopeHeader, cfg.IgnoreHost, cfg.RequireKey = f.ScopeHeader, f.IgnoreHost, f.RequireKey
	cfg.KeyHeader, cfg.KeyField, cfg.Webhook, cfg.KeyOptional = f.KeyHeader, f.KeyField, f.Webhook, f.KeyOptional
	return nil
}

// proxyRetryFlags say when a retry reaches the service.
type proxyRetryFlags struct {
	ReleaseStatus []proxy.StatusRange `placeholder:"STATUS" help:"Further statuses with which the service has done nothing, such as 409,5xx, so that a retry is sent again; repeatable."`
	StoreStatus   []proxy.StatusRange `placeholder:"STATUS" help:"Statuses to store although they would release the key, such as 503; repeatable."`
	RepeatUnknown bool                `help:"Send a retry again when the first request's outcome is unknown. Only for a service that is itself idempotent."`
}

func (f proxyRetryFlags) applyTo(cfg *proxy.Config) error {
	if cfg.Webhook && len(f.StoreStatus) > 0 {
		return usageErrorf("--webhook stores only a 2xx, so it takes no --store-status")
	}
	statuses, err := proxy.ChooseStatuses(f.ReleaseStatus, f.StoreStatus)
	if err != nil {
		return usageErrorf("--release-status and --store-status: %w", err)
	}
	cfg.Statuses, cfg.RepeatUnknown = statuses, f.RepeatUnknown
	return nil
}

const (
	cachedKeys = 500_000
	// keysWithoutDir hold a day of 57 keys a second.
	keysWithoutDir = 5_000_000
	// webhookTTL outlasts the 30 days in which Stripe, the longest of the common senders, can be told to send an event again.
	webhookTTL = 31 * 24 * time.Hour
)

// apiWindowFlags are the proxy's windowFlags.
type apiWindowFlags struct {
	Capacity *int          `group:"repository" env:"SEENLOG_CAPACITY" placeholder:"N" help:"How many keys to cache in memory; by default, 500000."`
	TTL      time.Duration `group:"repository" env:"SEENLOG_TTL" name:"ttl" default:"24h" help:"Forget a key this long after its response was stored; with --webhook, 744h by default."`
	StateDir string        `group:"repository" env:"SEENLOG_STATE_DIR" placeholder:"DIR" help:"This proxy's cache of the keys and responses; by default, one in the user's cache directory."`
}

func (f apiWindowFlags) apply(cfg *repository.Config) error {
	cfg.Dir = f.StateDir
	return windowFlags{*cmp.Or(f.Capacity, new(cachedKeys)), f.TTL}.apply(cfg)
}

type proxySizeFlags struct {
	MaxRequestKiB  int `name:"max-request-kib" default:"1024" help:"The largest body of a request with a key."`
	MaxResponseKiB int `name:"max-response-kib" default:"256" help:"The largest response that is stored, with its headers; at most 960."`
	BufferMiB      int `name:"buffer-mib" default:"64" help:"Memory for the bodies of running requests, and their copies."`
	CacheMiB       int `name:"cache-mib" default:"8" help:"Memory for recent responses; older ones are read from the state directory."`
}

func (f proxySizeFlags) apply(cfg *repository.Config) error {
	const most = 1 << 20
	switch {
	case min(f.MaxRequestKiB, f.BufferMiB, f.CacheMiB) < 1 || max(f.MaxRequestKiB, f.BufferMiB, f.CacheMiB) > most:
		return usageErrorf("--max-request-kib, --buffer-mib and --cache-mib must be from 1 to %d", most)
	case f.MaxResponseKiB < 1 || f.MaxResponseKiB > 960:
		return usageErrorf("--max-response-kib must be from 1 to 960, not %d", f.MaxResponseKiB)
	case f.MaxRequestKiB+f.MaxResponseKiB > f.BufferMiB<<10:
		return usageErrorf("--buffer-mib must hold at least one request and its response")
	}
	cfg.MaxResultSize, cfg.ResultCacheSize = f.MaxResponseKiB<<10, f.CacheMiB<<20
	return nil
}
