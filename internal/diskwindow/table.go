package diskwindow

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/rowblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// These are part of the format, as are the filter's sizes.
const (
	idsPerPage      = 128 // on average
	filterChunkSize = 32 << 10
)

// A table is an immutable sstable with one entry in each block, whose key is
// the block's number. The first blocks are pages: each has the fingerprints of
// one range of prefixes, packed in no order. The rest are chunks of the filter.
// An entry for each fingerprint would cost half as much disk again, and a sort.
//
// A table holds no file open, so that their number does not matter.
type table struct {
	File string `json:"file"`
	extent

	offsets []uint32 // of each block, and of the last one's end
	filter  filter
	free    func() // frees the filter
}

func (t *table) pages() int { return t.IDs/idsPerPage + 1 }

func (t *table) blocks() int { return t.pages() + (len(t.filter)+filterChunkSize-1)/filterChunkSize }

func release(tables []*table) {
	for _, t := range tables {
		t.free()
		t.filter = nil
	}
}

// load reads the table's index and filter, but none of its pages.
func (t *table) load(d dir) error {
	t.filter, t.free = allocate(filterSize(t.IDs))
	err := t.loadOffsets(d)
	if err == nil {
		r := tableReader{dir: d}
		const chunksPerRead = 8
		for n, rest := t.pages(), t.filter; n < t.blocks() && err == nil; n += chunksPerRead {
			err = r.read(t, n, min(n+chunksPerRead, t.blocks()), func(chunk []byte) { rest = rest[copy(rest, chunk):] })
		}
		r.close()
	}
	if err != nil {
		t.free()
	}
	return err
}

func (t *table) loadOffsets(d dir) error {
	path := d.join(t.File)
	layout, err := readLayout(d.fs, path)
	if err != nil {
		return readError(path, err)
	}
	if len(layout.Data) != t.blocks() {
		return readError(path, fmt.Errorf("%d blocks instead of %d", len(layout.Data), t.blocks()))
	}
	t.offsets = make([]uint32, t.blocks()+1)
	for i, b := range layout.Data {
		t.offsets[i+1] = uint32(b.Offset + b.Length + block.TrailerLen)
	}
	return nil
}

func readLayout(fs vfs.FS, path string) (*sstable.Layout, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() // all that closing the reader would do
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return nil, err
	}
	reader, err := sstable.NewReader(context.Background(), readable, sstable.ReaderOptions{})
	if err != nil {
		return nil, err
	}
	return reader.Layout()
}

// A tableReader reads blocks through the operating system's cache. It keeps the
// file of the table that it read last open.
type tableReader struct {
	dir   dir
	table *table
	file  vfs.File
	buf   []byte
	iter  rowblk.Iter
}

func (r *tableReader) close() {
	if r.table != nil {
		r.file.Close()
		r.table = nil
	}
}

// read checks the blocks in [from, to), and lends their values to use.
func (r *tableReader) read(t *table, from, to int, use func(value []byte)) (err error) {
	defer func() {
		if err != nil {
			err = readError(r.dir.join(t.File), err)
		}
	}()
	if r.table != t {
		r.close()
		if r.file, err = r.dir.fs.Open(r.dir.join(t.File)); err != nil {
			return err
		}
		r.table = t
	}
	start, size := t.offsets[from], int(t.offsets[to]-t.offsets[from])
	r.buf = slices.Grow(r.buf[:0], size)[:size]
	if _, err := r.file.ReadAt(r.buf, int64(start)); err != nil {
		return err
	}
	for n := from; n < to; n++ {
		value, err := r.decode(r.buf[t.offsets[n]-start:t.offsets[n+1]-start], n, t.offsets[n])
		if err != nil {
			return err
		}
		use(value)
	}
	return nil
}

func (r *tableReader) decode(raw []byte, n int, offset uint32) ([]byte, error) {
	handle := block.Handle{Offset: uint64(offset), Length: uint64(len(raw) - block.TrailerLen)}
	if err := block.ValidateChecksum(block.ChecksumTypeCRC32c, raw, handle); err != nil {
		return nil, err
	}
	c := sstable.DefaultComparer
	if err := r.iter.Init(c.Compare, c.ComparePointSuffixes, c.Split, raw[:handle.Length], block.NoTransforms); err != nil {
		return nil, err
	}
	entry, key := r.iter.First(), blockKey(n)
	if entry == nil || !bytes.Equal(entry.K.UserKey, key[:]) {
		return nil, errors.New("a block is out of place")
	}
	return entry.InPlaceValue(), nil
}

func blockKey(n int) (key [4]byte) {
	binary.BigEndian.PutUint32(key[:], uint32(n))
	return key
}

// holds looks fp up in its page.
func (r *tableReader) holds(t *table, fp *Fingerprint) (found bool, err error) {
	n := scale(prefix(fp), t.pages())
	err = r.read(t, n, n+1, func(page []byte) {
		for ; len(page) >= fingerprintSize && !found; page = page[fingerprintSize:] {
			found = Fingerprint(page) == *fp
		}
	})
	return found, err
}
