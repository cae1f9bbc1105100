package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/store/vfs"
)

const (
	shardPrefix = "shard-"

	defaultFlushAfter = 10 * time.Second
	// A memtable gets its share of storeMemtableRecords, up to maxMemtableRecords.
	maxMemtableRecords   = 256 << 10
	storeMemtableRecords = 1 << 20
	concurrentMerges     = 2
	maxKeptFiles         = 256
)

// Config says where a window is kept, and for how long.
type Config struct {
	Dir string
	// Tag names the log. A store opens only with the tag that made it.
	Tag string
	// FormerTags are the exceptions: such a store is emptied, keeps its ID, and gets Tag.
	FormerTags []string
	// TTL is the least time for which a record is kept.
	TTL    time.Duration
	Logger zerolog.Logger
	// FS defaults to the operating system's.
	FS vfs.FS

	// Tests shrink these.
	flushAfter      time.Duration
	memtableRecords int
}

// Stats describes a store.
type Stats struct {
	IDs    int64     // in the open shards; one that was replaced or removed may count until it is merged
	Oldest time.Time // in the open shards; zero if they are empty
	Bytes  int64     // of all files
}

// A Store is a locked directory of shards. It is safe for concurrent use.
type Store struct {
	cfg     Config
	dir     dir
	ttl     atomic.Int64
	handles handleBudget
	id      string
	lock    io.Closer
	merges  chan struct{} // a semaphore

	// opening is shared by those who open a shard, and exclusive to work on the
	// shards that are not open.
	opening sync.RWMutex
	closed  bool

	mu     sync.Mutex
	shards map[int32]*Shard
}

// Open creates or opens a store, and locks it. It fails with [ErrInUse] or
// [ErrForeign] rather than trust a store that is not the caller's alone.
func Open(cfg Config) (*Store, error) {
	if cfg.Dir == "" || cfg.TTL <= 0 {
		return nil, errors.New("a state directory needs a path and a positive TTL")
	}
	cfg.flushAfter = cmp.Or(cfg.flushAfter, defaultFlushAfter)
	cfg.memtableRecords = cmp.Or(cfg.memtableRecords, maxMemtableRecords)
	st := &Store{
		cfg:     cfg,
		dir:     dir{cmp.Or(cfg.FS, vfs.OS), filepath.Clean(cfg.Dir)},
		handles: make(handleBudget, maxKeptFiles),
		merges:  make(chan struct{}, concurrentMerges),
		shards:  map[int32]*Shard{},
	}
	st.SetTTL(cfg.TTL)
	if err := st.open(); err != nil {
		return nil, fmt.Errorf("state directory %q: %w", cfg.Dir, err)
	}
	return st, nil
}

func (st *Store) open() (err error) {
	if st.lock, err = claim(st.dir); err != nil {
		return err
	}
	if err = st.label(); err == nil {
		st.id, err = identify(st.dir)
	}
	if err != nil {
		st.lock.Close()
	}
	return err
}

// SetTTL changes the TTL, also for the records that are held. It must be positive.
func (st *Store) SetTTL(ttl time.Duration) { st.ttl.Store(int64(ttl)) }

func (st *Store) retention() retention { return retention(st.ttl.Load()) }

// ID returns 32 random hexadecimal digits that outlast restarts. On Unix, a
// copy of the files gets another ID; a snapshot of the whole volume does not.
func (st *Store) ID() string { return st.id }

// Shard opens or creates a partition's shard. One that is damaged opens empty.
func (st *Store) Shard(partition int32) (*Shard, error) {
	st.opening.RLock()
	defer st.opening.RUnlock()
	if st.closed {
		return nil, errClosed
	}
	s := newShard(st, partition)
	st.mu.Lock()
	_, open := st.shards[partition]
	if !open {
		st.shards[partition] = s
	}
	st.mu.Unlock()
	if open {
		return nil, fmt.Errorf("shard %d is %w", partition, ErrInUse)
	}
	if err := st.wipeIfDamaged(s.dir, s.load()); err != nil {
		st.forget(partition)
		return nil, err
	}
	return s, nil
}

func (st *Store) shardDir(partition int32) shardDir {
	name := shardPrefix + strconv.Itoa(int(partition))
	return shardDir{st.dir.sub(name), st.cfg.Tag + "/" + name, st.handles}
}

func (st *Store) wipeIfDamaged(d shardDir, err error) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	st.cfg.Logger.Warn().Err(err).Str("dir", d.path).Msg("discarding a damaged shard; Kafka will restore it")
	return d.wipe()
}

func (st *Store) forget(partition int32) {
	st.mu.Lock()
	defer st.mu.Unlock()
	delete(st.shards, partition)
}

func (st *Store) openShards() map[int32]*Shard {
	st.mu.Lock()
	defer st.mu.Unlock()
	return maps.Clone(st.shards)
}

// memtableLimit returns how many records a memtable should hold at most.
func (st *Store) memtableLimit() int {
	st.mu.Lock()
	defer st.mu.Unlock()
	return min(st.cfg.memtableRecords, storeMemtableRecords/max(len(st.shards), 1))
}

// Expire does what [Shard.Expire] does, for the shards that are not open.
func (st *Store) Expire(now time.Time) error {
	st.opening.Lock()
	defer st.opening.Unlock()
	if st.closed {
		return errClosed
	}
	return st.eachClosedShard(func(d shardDir) error { return st.wipeIfDamaged(d, st.expireClosed(d, now)) })
}

func (st *Store) eachClosedShard(visit func(shardDir) error) error {
	names, err := st.dir.fs.List(st.dir.path)
	open := st.openShards()
	for _, name := range names {
		number, isShard := strings.CutPrefix(name, shardPrefix)
		partition, notNumber := strconv.ParseInt(number, 10, 32)
		if isShard && notNumber == nil && open[int32(partition)] == nil {
			err = cmp.Or(err, visit(st.shardDir(int32(partition))))
		}
	}
	return err
}

func (st *Store) expireClosed(d shardDir, now time.Time) error {
	m, err := d.readManifest()
	if err != nil {
		return err
	}
	if expired := st.retention().pickExpired(m.Tables, nil, now); len(expired) > 0 {
		m = m.without(expired)
		if err := d.writeExpiry(m, expired); err != nil {
			return err
		}
	}
	return d.sweep(m)
}

// Stats lists the store's files, so it is not for a hot path.
func (st *Store) Stats() Stats {
	var all extent
	for _, s := range st.openShards() {
		all = all.union(s.extent())
	}
	stats := Stats{IDs: int64(all.Records - all.Removals), Bytes: st.dir.size()}
	if all.Records > 0 {
		stats.Oldest = time.UnixMilli(all.Oldest)
	}
	return stats
}

// Close closes the open shards and unlocks the store.
func (st *Store) Close() (err error) {
	st.opening.Lock()
	defer st.opening.Unlock()
	if st.closed {
		return nil
	}
	st.closed = true
	for _, s := range st.openShards() {
		err = cmp.Or(err, s.Close())
	}
	return cmp.Or(err, st.lock.Close())
}
