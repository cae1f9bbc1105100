package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/sync/errgroup"

	"github.com/seenlog/seenlog/health"
	"github.com/seenlog/seenlog/internal/cli/monitor"
	"github.com/seenlog/seenlog/internal/cli/proxy"
	"github.com/seenlog/seenlog/metrics"
	"github.com/seenlog/seenlog/repository"
)

const maxProxyConnections = 100_000_000

type proxyCmd struct {
	Listen      string `required:"" placeholder:"HOST:PORT" help:"Take requests here, such as 127.0.0.1:8080."`
	Upstream    string `required:"" placeholder:"URL" help:"The service, such as http://127.0.0.1:8000."`
	RewriteHost bool   `help:"Send the service its own name as Host, instead of the client's."`
	Monitor     string `placeholder:"HOST:PORT" help:"Serve /metrics, /healthz and /readyz here; by default, nowhere."`
	proxyKeyFlags
	proxyRetryFlags

	UpstreamTimeout time.Duration `default:"60s" help:"How long the service may take; after that, the outcome is unknown."`
	ClientTimeout   time.Duration `default:"30s" help:"How long a client may take to send a request, or to take a part of the response."`
	MaxConnections  int           `default:"1000" help:"How many clients may be connected; further ones wait."`
	proxySizeFlags

	topicFlags
	scopeFlags
	apiWindowFlags
	leaseFlags
	writerFlags
}

func (*proxyCmd) Help() string {
	return `A POST, PATCH, PUT or DELETE with an Idempotency-Key reaches the service once, and its retries get the first response, from any proxy on the topic. Other requests pass through. Responses are stored in the state topic. The proxy runs until SIGINT or SIGTERM, and then finishes what it has started. If a request's answer is lost, as when the proxy is killed, its retries are told that the outcome is unknown; "seenlog unknown" lists such keys.

Examples:

	seenlog proxy -b localhost:9092 --topic api-keys --listen 127.0.0.1:8080 --upstream http://127.0.0.1:8000 --scope-header Authorization
	seenlog proxy -b localhost:9092 --topic hooks --listen 127.0.0.1:8080 --upstream http://127.0.0.1:8000 --webhook --key-header X-GitHub-Delivery`
}

func (c *proxyCmd) proxyConfig() (proxy.Config, error) {
	upstream, err := proxy.ParseUpstream(c.Upstream)
	switch {
	case err != nil:
		return proxy.Config{}, usageErrorf("--upstream: %w", err)
	case c.Listen == "":
		return proxy.Config{}, usageErrorf("--listen must not be empty")
	case c.UpstreamTimeout <= 0 || c.ClientTimeout <= 0:
		return proxy.Config{}, usageErrorf("--upstream-timeout and --client-timeout must be above zero")
	case c.MaxConnections < 1 || c.MaxConnections > maxProxyConnections:
		return proxy.Config{}, usageErrorf("--max-connections must be from 1 to %d", maxProxyConnections)
	}
	cfg := proxy.Config{
		Upstream: upstream, RewriteHost: c.RewriteHost, MaxConnections: c.MaxConnections,
		MaxRequestSize: c.MaxRequestKiB << 10, MaxBuffered: c.BufferMiB << 20, UpstreamTimeout: c.UpstreamTimeout, ClientTimeout: c.ClientTimeout,
	}
	if err := c.proxyKeyFlags.applyTo(&cfg); err != nil {
		return proxy.Config{}, err
	}
	if err := c.proxyRetryFlags.applyTo(&cfg); err != nil {
		return proxy.Config{}, err
	}
	return cfg, nil
}

func (c *proxyCmd) ttl(parsed *kong.Context) time.Duration {
	if c.Webhook && !isChosen(parsed, "ttl") {
		return webhookTTL
	}
	return c.TTL
}

func (c *proxyCmd) sizes(keys int, onDisk bool) proxy.Sizes {
	return proxy.Sizes{Keys: keys, OnDisk: onDisk, Connections: c.MaxConnections, BufferBytes: c.BufferMiB << 20, CacheBytes: c.CacheMiB << 20}
}

// openState opens the repository on disk. Where nothing can be written, it makes do with memory,
// and the middleware then refuses new keys rather than forget one.
func (c *proxyCmd) openState(ctx context.Context, con *console, state repository.Config) (*repository.Repository, proxy.Sizes, error) {
	sizes := c.sizes(state.Capacity, true)
	undo := sizes.LimitGarbage()
	repo, dir, err := openOnDisk(ctx, con, state)
	undo()
	if err == nil {
		con.notef("keeping keys and responses in %s", dir)
	}
	if !errors.Is(err, errNoPlace) {
		return repo, sizes, err
	}
	state.Capacity = *cmp.Or(c.Capacity, new(keysWithoutDir))
	con.notef("%v, so new keys are refused while %d are within their TTL; name a writable one with --state-dir", err, state.Capacity)
	sizes = c.sizes(state.Capacity, false)
	defer sizes.LimitGarbage()()
	repo, err = openRepository(ctx, con, state)
	return repo, sizes, err
}

func (c *proxyCmd) Run(ctx context.Context, con *console, parsed *kong.Context) (err error) {
	cfg, err := c.proxyConfig()
	if err != nil {
		return err
	}
	c.TTL = c.ttl(parsed)
	state, err := c.config(con, c.apiWindowFlags, c.leaseFlags, c.writerFlags, c.proxySizeFlags)
	if err != nil {
		return err
	}
	cfg.Logger = state.Logger
	// A port that is taken should fail before a long replay, not after it.
	requests, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return usageErrorf("--listen: %w", err)
	}
	defer requests.Close()
	var probes net.Listener
	if c.Monitor != "" {
		if probes, err = net.Listen("tcp", c.Monitor); err != nil {
			return usageErrorf("--monitor: %w", err)
		}
		defer probes.Close()
	}

	repo, sizes, err := c.openState(ctx, con, state)
	if err != nil {
		return err
	}
	defer sizes.LimitGarbage()()
	defer func() { err = errors.Join(err, repo.Close()) }()
	server, err := c.newProxy(repo, cfg)
	if err != nil {
		return err
	}
	if probes != nil {
		checks := []health.Check{health.Repository(repo), server.Check()}
		defer monitor.Serve(probes, checks, metrics.NewRepositoryCollector(repo, nil), server.Collector())()
		con.notef("serving http://%s/metrics, /healthz and /readyz", probes.Addr())
	}

	con.notef("proxying http://%s to %s, in at most %d MiB", requests.Addr(), cfg.Upstream, sizes.Bound()>>20+1)
	parts, running := errgroup.WithContext(ctx)
	parts.Go(func() error { return server.Serve(running, requests) })
	parts.Go(func() error { return proxy.Watch(running, repo) })
	if err := errors.Join(parts.Wait(), proxy.AwaitStored(repo, c.Timeout)); err != nil {
		return exitError{exitFailed, err} // a signal is how a proxy is stopped, and must not hide this
	}
	return nil
}

func (c *proxyCmd) newProxy(repo *repository.Repository, cfg proxy.Config) (*proxy.Proxy, error) {
	if c.Scope == "" {
		return proxy.New(repo, cfg)
	}
	scope, err := repo.Scope(string(c.Scope))
	if err != nil {
		return nil, err
	}
	return proxy.New(scope, cfg)
}
