package registry

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/elastic/go-freelru"
	"github.com/rs/zerolog"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/framing"
	"github.com/seenlog/seenlog/internal/logging"
	"github.com/seenlog/seenlog/internal/pause"
)

const (
	cacheSize = 1024
	// doubtLifetime is how long an answer is kept that a later registration may change.
	doubtLifetime = time.Minute
	// replicationGrace lets a registry's follower learn of a schema that a producer has just registered.
	replicationGrace = time.Second
	longestPause     = 2 * time.Second
	warningInterval  = 10 * time.Second
)

// Registry is a client of a schema registry, for [eventid.Rule]. It is safe for concurrent use, and needs no closing.
//
// Records whose schemas are cached never wait. Others take turns to ask, so that many partitions which meet a new
// schema cause one request. The turn is given up between tries.
type Registry struct {
	client    *client // guarded by turn
	logger    zerolog.Logger
	outageLog zerolog.Logger

	schemas *freelru.SyncedLRU[framing.SchemaID, framing.Schema]
	// faults are apart from schemas, so that data which only looks framed cannot push those out.
	faults *freelru.SyncedLRU[framing.SchemaID, error]
	uses   *freelru.SyncedLRU[usage, framing.Use]

	turn     chan struct{}
	gracedAt time.Time // guarded by turn
}

var _ eventid.Registry = (*Registry)(nil)

type usage struct {
	id    framing.SchemaID
	topic string
	side  framing.Side
}

// New checks the configuration. It sends no request: a schema is fetched when a record first needs it.
func New(cfg Config) (*Registry, error) {
	addresses, err := cfg.addresses()
	if err != nil {
		return nil, fmt.Errorf("the schema registry: %w", err)
	}
	r := &Registry{logger: logging.Choose(cfg.Slog, cfg.Logger), turn: make(chan struct{}, 1)}
	r.outageLog = r.logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: warningInterval})
	var faults [4]error
	r.client, faults[0] = newClient(cfg, addresses)
	r.schemas, faults[1] = newCache[framing.SchemaID, framing.Schema]()
	r.faults, faults[2] = newCache[framing.SchemaID, error]()
	r.uses, faults[3] = newCache[usage, framing.Use]()
	if err := errors.Join(faults[:]...); err != nil {
		return nil, fmt.Errorf("the schema registry: %w", err)
	}
	return r, nil
}

func newCache[K comparable, V any]() (*freelru.SyncedLRU[K, V], error) {
	seed := maphash.MakeSeed()
	return freelru.NewSynced[K, V](cacheSize, func(key K) uint32 { return uint32(maphash.Comparable(seed, key)) })
}

// Schema is for [eventid.Rule] to call.
func (r *Registry) Schema(ctx context.Context, id framing.SchemaID) (framing.Schema, error) {
	if schema, cached := r.schemas.Get(id); cached {
		return schema, nil
	}
	if fault, cached := r.faults.Get(id); cached {
		return nil, fault
	}
	return persist(ctx, r, id, func() (framing.Schema, error) { return r.load(ctx, id) })
}

func (r *Registry) load(ctx context.Context, id framing.SchemaID) (framing.Schema, error) {
	// Another partition may have had its turn first.
	if schema, cached := r.schemas.Get(id); cached {
		return schema, nil
	}
	if fault, cached := r.faults.Get(id); cached {
		return nil, fault
	}
	schema, err := r.fetch(ctx, id)
	// The grace is rationed, or data that only looks framed would slow its reader to a crawl.
	if errors.Is(err, errUnknown) && time.Since(r.gracedAt) > doubtLifetime {
		r.gracedAt = time.Now()
		pause.For(ctx, replicationGrace)
		schema, err = r.fetch(ctx, id)
	}
	switch {
	case err == nil:
		r.schemas.Add(id, schema)
	case errors.Is(err, framing.ErrSchema):
		err = fmt.Errorf("schema %s: %w", id, err)
		r.faults.AddWithLifetime(id, err, doubtLifetime)
	}
	return schema, err
}

func (r *Registry) fetch(ctx context.Context, id framing.SchemaID) (schema framing.Schema, err error) {
	format, texts, err := r.client.sources(ctx, id)
	if err != nil {
		return nil, err
	}
	switch format {
	case sr.TypeAvro:
		schema, err = compileAvro(texts)
	case sr.TypeProtobuf:
		schema, err = compileProtobuf(texts)
	default:
		schema = jsonSchema{title: strings.Clone(gjson.Get(texts[0], "title").Str)}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: it does not parse as %v: %.256q", framing.ErrSchema, format, err.Error())
	}
	return schema, nil
}

// Use is for [eventid.Rule] to call.
func (r *Registry) Use(ctx context.Context, id framing.SchemaID, topic string, side framing.Side) (framing.Use, error) {
	key := usage{id, topic, side}
	if use, cached := r.uses.Get(key); cached {
		return use, nil
	}
	use, err := persist(ctx, r, id, func() (framing.Use, error) { return r.client.use(ctx, id, topic+string(side)) })
	switch {
	case err != nil:
	case use == framing.OwnSubject, use == framing.OnlyValues:
		r.uses.Add(key, use)
	default:
		r.uses.AddWithLifetime(key, use, doubtLifetime)
	}
	return use, err
}

// persist asks until the registry answers or ctx ends.
func persist[T any](ctx context.Context, r *Registry, id framing.SchemaID, ask func() (T, error)) (answer T, err error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = longestPause/20, longestPause
	var outage error
	for r.takeTurn(ctx) {
		answer, err = ask()
		answered := err == nil || errors.Is(err, framing.ErrSchema)
		if !answered {
			r.client.failOver()
		}
		<-r.turn
		if answered {
			if outage != nil {
				r.logger.Info().Stringer("schema", id).Msg("the schema registry answers again")
			}
			return answer, err
		}
		if ctx.Err() == nil {
			outage = err
			r.outageLog.Warn().Err(err).Stringer("schema", id).Msg("waiting for the schema registry; records that need it are held back")
			pause.For(ctx, pauses.NextBackOff())
		}
	}
	if outage != nil {
		return answer, fmt.Errorf("%w (%s): %w", framing.ErrInterrupted, outage.Error(), context.Cause(ctx))
	}
	return answer, fmt.Errorf("%w: %w", framing.ErrInterrupted, context.Cause(ctx))
}

func (r *Registry) takeTurn(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case r.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
