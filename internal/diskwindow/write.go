package diskwindow

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// pagesPerStep bounds the memory that writing a table takes besides its filter.
const pagesPerStep = 1100

// A source returns, packed, at least the fingerprints that belong on the pages
// [from, to) of a table with that many pages.
type source func(from, to, pages int) ([]byte, error)

func flushTable(d dir, m *memtable) (*table, error) {
	return writeTable(d, m.extent, func(_, _, _ int) ([]byte, error) { return m.ids, nil })
}

func mergeTables(ctx context.Context, d dir, inputs []*table) (*table, error) {
	var all extent
	for _, t := range inputs {
		all = all.union(t.extent)
	}
	r := tableReader{dir: d}
	defer r.close()
	var ids []byte
	return writeTable(d, all, func(from, to, pages int) ([]byte, error) {
		ids = ids[:0]
		for _, t := range inputs {
			first, last := from*t.pages()/pages, min(to*t.pages()/pages, t.pages()-1)
			if err := r.read(t, first, last+1, func(page []byte) { ids = append(ids, page...) }); err != nil {
				return nil, err
			}
		}
		return ids, ctx.Err()
	})
}

// writeTable writes a durable table, or leaves nothing behind.
func writeTable(d dir, e extent, src source) (*table, error) {
	t := &table{File: rand.Text() + ".sst", extent: e}
	file, err := d.fs.Create(d.join(t.File), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, writeError(err)
	}
	w := sstable.NewWriter(newWritable(file, t.IDs), sstable.WriterOptions{
		TableFormat:    sstable.TableFormatPebblev2,
		Checksum:       block.ChecksumTypeCRC32c,
		Compression:    sstable.NoCompression,
		BlockSize:      1, // an entry a block
		IndexBlockSize: 32 << 10,
	})
	t.filter, t.free = allocate(filterSize(t.IDs))
	err = writeError(cmp.Or(t.writeBlocks(w, src), w.Close()))
	if err == nil {
		err = cmp.Or(t.loadOffsets(d), d.sync())
	}
	if err != nil {
		t.free()
		_ = d.fs.Remove(d.join(t.File)) // or the next sweep does
		return nil, err
	}
	return t, nil
}

func (t *table) writeBlocks(w *sstable.Writer, src source) error {
	var (
		key         [4]byte
		blocks, ids int
		sorter      pageSorter
	)
	write := func(value []byte) error {
		key = blockKey(blocks)
		blocks++
		return w.Set(key[:], value)
	}
	for from := 0; from < t.pages(); from += pagesPerStep {
		to := min(from+pagesPerStep, t.pages())
		packed, err := src(from, to, t.pages())
		if err != nil {
			return err
		}
		for _, page := range sorter.sort(packed, from, to, t.pages()) {
			for i := 0; i < len(page); i += fingerprintSize {
				t.filter.add((*Fingerprint)(page[i:]))
				ids++
			}
			if err := write(page); err != nil {
				return err
			}
		}
	}
	if ids != t.IDs {
		return fmt.Errorf("%w: found %d fingerprints to write instead of %d", ErrDamaged, ids, t.IDs)
	}
	for chunk := range slices.Chunk(t.filter, filterChunkSize) {
		if err := write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// A writable is Pebble's objstorage.Writable with a larger buffer than its 4 KiB.
type writable struct {
	file vfs.File
	buf  *bufio.Writer
}

func newWritable(file vfs.File, ids int) writable {
	// Syncing a large table only at its end would hold up every other write.
	file = vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: 8 << 20})
	return writable{file, bufio.NewWriterSize(file, min(ids*fingerprintSize, 256<<10))}
}

func (w writable) Write(p []byte) error {
	_, err := w.buf.Write(p)
	return err
}

func (w writable) Finish() error { return cmp.Or(w.buf.Flush(), w.file.Sync(), w.file.Close()) }

func (w writable) Abort() { w.file.Close() }

// A pageSorter deals fingerprints out to pages, in memory that it reuses.
type pageSorter struct {
	buf   []byte
	pages [][]byte
}

// sort returns the pages [from, to) of a table with that many pages.
func (s *pageSorter) sort(packed []byte, from, to, pages int) [][]byte {
	// A page that outgrows its share, as hardly any does, moves to the heap.
	const share = idsPerPage * fingerprintSize * 21 / 16
	s.buf = slices.Grow(s.buf[:0], (to-from)*share)
	s.pages = s.pages[:0]
	for i := range to - from {
		s.pages = append(s.pages, s.buf[i*share:i*share:(i+1)*share])
	}
	for ; len(packed) >= fingerprintSize; packed = packed[fingerprintSize:] {
		fp := (*Fingerprint)(packed)
		if n := scale(prefix(fp), pages); from <= n && n < to {
			s.pages[n-from] = append(s.pages[n-from], fp[:]...)
		}
	}
	return s.pages
}
