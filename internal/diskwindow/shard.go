package diskwindow

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A Shard is the window of one partition. It is safe for concurrent use. Once a
// read or a write has failed, even in the background, every call returns that
// error until Reset.
//
// Fingerprints move from the active memtable to the flushing one, and from there
// into a table. At most one flush and one merge run, each on its own goroutine.
// The locks are taken in the order in which they are declared.
type Shard struct {
	folder    *Folder
	partition int32
	dir       shardDir

	// life is shared by Add and Expire, and exclusive to Reset and Close.
	life sync.RWMutex
	// saving is held to change the manifest, and guards merging.
	saving  sync.Mutex
	merging []*table // the inputs of the running merge, which must not expire

	// reading is shared while tables are read. To change saved takes it and saving.
	reading sync.RWMutex
	saved   manifest

	mu               sync.Mutex
	idle             sync.Cond // signals the end of a flush or of the merges
	active, flushing memtable
	next             int64
	err              error
	flushTimer       *time.Timer // set while active or next has something to save
	flushRuns        bool
	stopMerges       context.CancelFunc // set while merges run
	mergeAgain       bool
	span             int64 // of the last table flushed
}

func newShard(f *Folder, partition int32) *Shard {
	s := &Shard{folder: f, partition: partition, dir: f.shardDir(partition)}
	s.idle.L = &s.mu
	return s
}

func (s *Shard) load() error {
	if err := s.dir.create(); err != nil {
		return err
	}
	m, err := s.dir.readManifest()
	if err != nil {
		return err
	}
	if err := s.dir.sweep(m); err != nil {
		return err
	}
	for i, t := range m.Tables {
		if err := t.load(s.dir.dir); err != nil {
			release(m.Tables[:i])
			return err
		}
	}
	s.publish(m, func() { s.next = m.Next })
	return nil
}

// Next returns the changelog offset to read next, or 0 for a new shard.
func (s *Shard) Next() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next
}

// Seen sets seen[i] to whether the shard holds fps[i].
func (s *Shard) Seen(fps []Fingerprint, seen []bool) error {
	if len(seen) < len(fps) {
		return fmt.Errorf("room for %d answers about %d fingerprints", len(seen), len(fps))
	}
	clear(seen[:len(fps)])
	s.reading.RLock()
	defer s.reading.RUnlock()
	s.mu.Lock()
	s.active.mark(fps, seen)
	s.flushing.mark(fps, seen)
	err := s.err
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.fail(markFromTables(s.dir.dir, s.saved.Tables, fps, seen))
}

// Add adds fingerprints that the changelog took at the given time, and moves
// Next, as one step. It waits only while the disk is a whole memtable behind.
func (s *Shard) Add(fps []Fingerprint, at time.Time, next int64) error {
	s.life.RLock()
	defer s.life.RUnlock()
	limit, r, ms := s.folder.memtableLimit(), s.folder.retention, at.UnixMilli()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && len(fps) > 0 && s.active.IDs > 0 &&
		(s.active.IDs+len(fps) > limit || r.span(ms) != r.span(s.active.Newest)) {
		s.flushOrWait()
	}
	if s.err != nil || len(fps) == 0 && next == s.next {
		return s.err
	}
	s.active.add(fps, ms)
	s.next = next
	if s.flushTimer == nil {
		s.flushLater()
	}
	return nil
}

// Expire drops fingerprints that were added before now less the TTL. Each goes
// with the last of its span, an eighth of the TTL or a second if that is more.
// What is being written just then goes with a later call.
func (s *Shard) Expire(now time.Time) error {
	s.life.RLock()
	defer s.life.RUnlock()
	r := s.folder.retention
	s.mu.Lock()
	if r.expired(s.active.extent, now) {
		s.active = memtable{}
	}
	err := s.err
	s.mu.Unlock()
	if err != nil {
		return err
	}

	if r.pickExpired(s.tables(), now) == nil {
		return nil // without waiting for a manifest that is being written
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	expired := r.pickExpired(s.saved.without(s.merging).Tables, now)
	if len(expired) == 0 {
		return nil
	}
	m := s.saved.without(expired)
	s.publish(m, func() {}) // first, as writeExpiry may delete the files
	release(expired)
	if err := s.dir.writeExpiry(m, expired); err != nil {
		return s.fail(err)
	}
	return s.fail(s.dir.remove(expired))
}

// Reset drops everything, and sets Next to 0.
func (s *Shard) Reset() error {
	s.life.Lock()
	defer s.life.Unlock()
	if err := s.stop(false); errors.Is(err, errClosed) {
		return err
	}
	s.drop(nil) // first, or a lookup would take the missing files for damage
	return s.fail(s.dir.wipe())
}

// Close saves what is in memory, so that the shard opens with the same Next.
func (s *Shard) Close() error {
	s.life.Lock()
	defer s.life.Unlock()
	err := s.stop(true)
	if errors.Is(err, errClosed) {
		return nil
	}
	s.drop(errClosed)
	defer s.folder.forget(s.partition)
	// Opening reads no pages, so it would not find the damage again.
	return s.folder.wipeIfDamaged(s.dir, err)
}

// drop empties the memory of a stopped shard, and sets its error.
func (s *Shard) drop(err error) {
	tables := s.tables()
	s.publish(manifest{}, func() { s.active, s.flushing, s.next, s.err = memtable{}, memtable{}, 0, err })
	release(tables)
}

// publish shows readers m, and what also changes under mu, in one step.
func (s *Shard) publish(m manifest, also func()) {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved = m
	also()
}

func (s *Shard) tables() []*table {
	s.reading.RLock()
	defer s.reading.RUnlock()
	return s.saved.Tables
}

// fail remembers err if it is the first, and returns it.
func (s *Shard) fail(err error) error {
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.err == nil {
			s.err = err
		}
	}
	return err
}

func (s *Shard) extent() (all extent) {
	s.reading.RLock()
	defer s.reading.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.saved.Tables {
		all = all.union(t.extent)
	}
	return all.union(s.active.extent).union(s.flushing.extent)
}
