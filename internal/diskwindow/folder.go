package diskwindow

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
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

const (
	shardPrefix = "shard-"

	defaultFlushAfter = 10 * time.Second
	// A memtable gets its share of folderMemtableIDs, up to maxMemtableIDs.
	maxMemtableIDs    = 128 << 10
	folderMemtableIDs = 1 << 20
	concurrentMerges  = 2
)

// Config says where a window is kept, and for how long.
type Config struct {
	Dir string
	// Tag names the changelog. A folder opens only with the tag that made it.
	Tag string
	// TTL is the least time for which a fingerprint is kept.
	TTL    time.Duration
	Logger zerolog.Logger
	// FS defaults to the operating system's.
	FS vfs.FS

	// Tests shrink these.
	flushAfter  time.Duration
	memtableIDs int
}

// Stats describes a folder.
type Stats struct {
	IDs    int64     // in the open shards
	Oldest time.Time // in the open shards; zero if they are empty
	Bytes  int64     // of all files
}

// A Folder is a locked directory of shards. It is safe for concurrent use.
type Folder struct {
	cfg       Config
	dir       dir
	retention retention
	id        string
	lock      io.Closer
	merges    chan struct{} // a semaphore

	// opening is shared by those who open a shard, and exclusive to work on the
	// shards that are not open.
	opening sync.RWMutex
	closed  bool

	mu     sync.Mutex
	shards map[int32]*Shard
}

// Open creates or opens a folder, and locks it. It fails with [ErrInUse] or
// [ErrForeign] rather than trust a folder that is not the caller's alone.
func Open(cfg Config) (*Folder, error) {
	if cfg.Dir == "" || cfg.TTL <= 0 {
		return nil, errors.New("a state folder needs a directory and a positive TTL")
	}
	cfg.flushAfter = cmp.Or(cfg.flushAfter, defaultFlushAfter)
	cfg.memtableIDs = cmp.Or(cfg.memtableIDs, maxMemtableIDs)
	f := &Folder{
		cfg:       cfg,
		dir:       dir{cfg.FS, cfg.Dir},
		retention: retention(cfg.TTL),
		merges:    make(chan struct{}, concurrentMerges),
		shards:    map[int32]*Shard{},
	}
	if err := f.open(); err != nil {
		return nil, fmt.Errorf("state folder %q: %w", cfg.Dir, err)
	}
	return f, nil
}

func (f *Folder) open() (err error) {
	if f.dir.fs == nil {
		f.dir.fs = vfs.Default
		// Within a process, the lock goes by the path's spelling.
		if f.dir.path, err = filepath.Abs(f.dir.path); err != nil {
			return err
		}
		if resolved, err := filepath.EvalSymlinks(f.dir.path); err == nil {
			f.dir.path = resolved
		}
	}
	if f.lock, err = claim(f.dir, f.cfg.Tag); err != nil {
		return err
	}
	if f.id, err = identify(f.dir); err != nil {
		f.lock.Close()
	}
	return err
}

// ID returns 32 random hexadecimal digits that outlast restarts. On Unix, a
// copy of the files gets another ID; a snapshot of the whole volume does not.
func (f *Folder) ID() string { return f.id }

// Shard opens or creates a partition's shard. One that is damaged opens empty.
func (f *Folder) Shard(partition int32) (*Shard, error) {
	f.opening.RLock()
	defer f.opening.RUnlock()
	if f.closed {
		return nil, errClosed
	}
	s := newShard(f, partition)
	f.mu.Lock()
	_, open := f.shards[partition]
	if !open {
		f.shards[partition] = s
	}
	f.mu.Unlock()
	if open {
		return nil, fmt.Errorf("shard %d is %w", partition, ErrInUse)
	}
	if err := f.wipeIfDamaged(s.dir, s.load()); err != nil {
		f.forget(partition)
		return nil, err
	}
	return s, nil
}

func (f *Folder) shardDir(partition int32) shardDir {
	name := shardPrefix + strconv.Itoa(int(partition))
	return shardDir{f.dir.sub(name), f.cfg.Tag + "/" + name}
}

func (f *Folder) wipeIfDamaged(d shardDir, err error) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	f.cfg.Logger.Warn().Err(err).Str("dir", d.path).Msg("discarding a damaged shard; the changelog will restore it")
	return d.wipe()
}

func (f *Folder) forget(partition int32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.shards, partition)
}

func (f *Folder) openShards() map[int32]*Shard {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.shards)
}

// memtableLimit returns how many fingerprints a memtable should hold at most.
func (f *Folder) memtableLimit() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return min(f.cfg.memtableIDs, folderMemtableIDs/max(len(f.shards), 1))
}

// Expire does what [Shard.Expire] does, for the shards that are not open.
func (f *Folder) Expire(now time.Time) error {
	f.opening.Lock()
	defer f.opening.Unlock()
	if f.closed {
		return errClosed
	}
	names, err := f.dir.fs.List(f.dir.path)
	open := f.openShards()
	for _, name := range names {
		number, isShard := strings.CutPrefix(name, shardPrefix)
		partition, notNumber := strconv.ParseInt(number, 10, 32)
		if isShard && notNumber == nil && open[int32(partition)] == nil {
			d := f.shardDir(int32(partition))
			err = cmp.Or(err, f.wipeIfDamaged(d, f.expireClosed(d, now)))
		}
	}
	return err
}

func (f *Folder) expireClosed(d shardDir, now time.Time) error {
	m, err := d.readManifest()
	if err != nil {
		return err
	}
	if expired := f.retention.pickExpired(m.Tables, now); len(expired) > 0 {
		m = m.without(expired)
		if err := d.writeExpiry(m, expired); err != nil {
			return err
		}
	}
	return d.sweep(m)
}

// Stats lists the folder's files, so it is not for a hot path.
func (f *Folder) Stats() Stats {
	var all extent
	for _, s := range f.openShards() {
		all = all.union(s.extent())
	}
	stats := Stats{IDs: int64(all.IDs), Bytes: f.dir.size()}
	if all.IDs > 0 {
		stats.Oldest = time.UnixMilli(all.Oldest)
	}
	return stats
}

// Close closes the open shards and unlocks the folder.
func (f *Folder) Close() (err error) {
	f.opening.Lock()
	defer f.opening.Unlock()
	if f.closed {
		return nil
	}
	f.closed = true
	for _, s := range f.openShards() {
		err = cmp.Or(err, s.Close())
	}
	return cmp.Or(err, f.lock.Close())
}
