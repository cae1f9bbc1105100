package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"
)

// A Shard is the window of one part of a log. It is safe for concurrent use.
//
// Once it is found damaged, every call fails until Reset. Once a write to the disk has
// failed, even in the background, Err, Expire, Flush and Close say so. Get stays right,
// and Write goes on until the memtable is full, so that work in hand can end.
//
// Records move from the active memtable to the flushing one, and from there into
// a table. At most one flush and one merge run, each on its own goroutine. The
// locks are taken in the order in which they are declared.
type Shard struct {
	store     *Store
	partition int32
	dir       shardDir

	// life is shared by Write, Flush and Expire, and exclusive to Reset and Close.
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
	position         position
	latest           int64       // the time of the last write
	err              error       // the first failure
	unreadable       error       // why no answer can be given
	flushTimer       *time.Timer // set while active or position has something to save
	flushRuns        bool
	stopMerges       context.CancelFunc // set while merges run
	mergeAgain       bool
	span             int64 // of the last table flushed
}

func newShard(st *Store, partition int32) *Shard {
	s := &Shard{store: st, partition: partition, dir: st.shardDir(partition)}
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
	if m, err = s.dir.migrate(m); err != nil {
		return err
	}
	var latest int64
	for i, t := range m.Tables {
		if err := t.load(s.dir); err != nil {
			release(m.Tables[:i]...)
			return err
		}
		latest = t.Newest
	}
	s.publish(m, func() { s.position, s.latest = m.position, latest })
	return nil
}

// Next returns the offset to read next, or 0 for a new shard.
func (s *Shard) Next() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position.Next
}

// State decodes the last state that a batch had. If none had any, it does nothing.
func (s *Shard) State(into any) error {
	s.mu.Lock()
	state := s.position.State
	s.mu.Unlock()
	encoded, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// Err returns the first failure of a read or a write, or nil.
func (s *Shard) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Write takes records that the log took at the given time, and moves Next, as one step.
// It waits only while the disk is a whole memtable behind. A time that is before
// the last counts as that, so that no record expires before one that it replaced.
func (s *Shard) Write(b *Batch, at time.Time, next int64) error {
	s.life.RLock()
	defer s.life.RUnlock()
	limit, r := s.store.memtableLimit(), s.store.retention()
	s.mu.Lock()
	defer s.mu.Unlock()
	ms := max(at.UnixMilli(), s.latest)
	for s.unreadable == nil && b.Len() > 0 && s.active.Records > 0 {
		full := s.active.overflows(b, limit)
		if full && s.err != nil {
			return s.err
		}
		if !full && (s.err != nil || r.span(ms) == r.span(s.active.Newest)) {
			break
		}
		s.flushOrWait()
	}
	if s.unreadable != nil || b.Len() == 0 && b.State == nil && next == s.position.Next {
		return s.unreadable
	}
	if b.Len() > 0 {
		s.latest = max(ms, s.latest)
		s.active.write(b, s.latest)
	}
	s.position.Next = next
	if b.State != nil {
		s.position.State = b.State
	}
	if s.flushTimer == nil {
		s.flushLater()
	}
	return nil
}

// Flush makes what was written durable. Without it, that takes up to ten seconds.
func (s *Shard) Flush() error {
	s.life.RLock()
	defer s.life.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushAll()
	return s.err
}

// Expire drops records that were written before now less the TTL. Each goes with
// the last of its span, an eighth of the TTL or a second if that is more. What is
// being written just then goes with a later call.
func (s *Shard) Expire(now time.Time) error {
	s.life.RLock()
	defer s.life.RUnlock()
	if err := s.Err(); err != nil {
		return err
	}
	r := s.store.retention()
	// Looking first spares most calls the wait for a manifest that is being written.
	if len(r.pickExpired(s.tables(), nil, now)) > 0 {
		if err := s.expireTables(r, now); err != nil {
			return s.fail(err)
		}
	}
	s.reading.RLock()
	defer s.reading.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.saved.Tables) == 0 && s.flushing.Records == 0 && r.expired(s.active.extent, now) {
		s.active = memtable{}
	}
	return nil
}

func (s *Shard) expireTables(r retention, now time.Time) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	expired := r.pickExpired(s.saved.Tables, s.merging, now)
	if len(expired) == 0 {
		return nil
	}
	m := s.saved.without(expired)
	s.publish(m, func() {}) // first, as writeExpiry may delete the files
	release(expired...)
	if err := s.dir.writeExpiry(m, expired); err != nil {
		return err
	}
	return s.dir.remove(expired)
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
	defer s.store.forget(s.partition)
	// Opening reads no pages, so it would not find the damage again.
	return s.store.wipeIfDamaged(s.dir, err)
}

// drop empties the memory of a stopped shard, and sets its error.
func (s *Shard) drop(err error) {
	tables := s.tables()
	s.publish(manifest{}, func() {
		s.active, s.flushing, s.position, s.latest = memtable{}, memtable{}, position{}, 0
		s.err, s.unreadable = err, err
	})
	release(tables...)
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
		if s.unreadable == nil && errors.Is(err, ErrDamaged) {
			s.err, s.unreadable = err, err
		}
		s.err = cmp.Or(s.err, err)
	}
	return err
}

// failIfDamaged is fail for a read. Another error, like a lack of file handles, may pass.
func (s *Shard) failIfDamaged(err error) error {
	if errors.Is(err, ErrDamaged) {
		return s.fail(err)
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
