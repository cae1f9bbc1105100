package store

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/seenlog/seenlog/internal/store/vfs"
)

const (
	tableSuffix = ".table"
	tableMagic  = "seenlog\x02"
	// A footer has the sizes of the index and of the filter, a checksum of each, and the magic.
	footerSize = 16 + len(tableMagic)
	// An entry of the index is a block.
	indexEntrySize = 8
)

// A table is an immutable file of records in the order of their fingerprints. Each
// page has those of one range of prefixes, and follows its large values. The index
// of the pages, the filter and a footer end the file.
type table struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	extent

	salt   uint32
	pages  []block
	filter filter
	unmap  func()
	// kept is the open file, while the store has handles to spare.
	kept   vfs.File
	budget handleBudget
}

func (t *table) prepare(filterBytes int) {
	t.salt = crc32.Checksum([]byte(t.File), castagnoli)
	t.filter, t.unmap = allocate(filterBytes)
}

func (t *table) pageOf(fp *Fingerprint) block { return t.pages[scale(prefix(fp), len(t.pages))] }

// release frees the memory and the files of tables that nobody can read any more.
func release(tables ...*table) {
	for _, t := range tables {
		t.unmap()
		t.filter = nil
		if t.kept != nil {
			t.kept.Close()
			t.budget.giveBack()
		}
	}
}

// load reads the table's index and filter, but none of its pages.
func (t *table) load(d shardDir) error {
	file, err := d.fs.Open(d.join(t.File))
	if err == nil {
		defer file.Close()
		err = t.readTail(file)
	}
	if err != nil {
		return readError(d.join(t.File), err)
	}
	t.keepOpen(d)
	return nil
}

func (t *table) readTail(file vfs.File) error {
	footer, end := make([]byte, footerSize), t.Bytes-int64(footerSize)
	if _, err := file.ReadAt(footer, end); err != nil {
		return err
	}
	indexBytes, filterBytes := int64(le.Uint32(footer)), int64(le.Uint32(footer[4:]))
	if string(footer[16:]) != tableMagic || indexBytes+filterBytes > end {
		return errors.New("wrong footer")
	}
	t.prepare(int(filterBytes))
	index, start := make([]byte, indexBytes), end-filterBytes-indexBytes
	err := errors.Join(t.readChecked(file, index, uint32(start), le.Uint32(footer[8:])),
		t.readChecked(file, t.filter, uint32(start+indexBytes), le.Uint32(footer[12:])))
	if err != nil {
		t.unmap()
		return err
	}
	t.pages = make([]block, 0, len(index)/indexEntrySize)
	for entry := range slices.Chunk(index, indexEntrySize) {
		t.pages = append(t.pages, block{le.Uint32(entry), le.Uint32(entry[4:])})
	}
	return nil
}

func (t *table) readChecked(file vfs.File, into []byte, offset, sum uint32) error {
	if _, err := file.ReadAt(into, int64(offset)); err != nil {
		return err
	}
	if t.checksum(offset, into) != sum {
		return errChecksum
	}
	return nil
}

// keepOpen spares each lookup the opening of the file, if it can.
func (t *table) keepOpen(d shardDir) {
	if !d.handles.take() {
		return
	}
	file, err := d.fs.Open(d.join(t.File))
	if err != nil { // a lookup meets it again, and reports it
		d.handles.giveBack()
		return
	}
	t.kept, t.budget = file, d.handles
}

// A handleBudget bounds the files that a store keeps open, so that the number of tables does not matter.
type handleBudget chan struct{}

func (b handleBudget) take() bool {
	select {
	case b <- struct{}{}:
		return true
	default:
		return false
	}
}

func (b handleBudget) giveBack() { <-b }

// A tableReader reads one table through the operating system's cache, into memory that it reuses.
type tableReader struct {
	table        *table
	file         vfs.File
	pages, large []byte
}

// find returns the record of a fingerprint, or nil.
func (r *tableReader) find(fp *Fingerprint) (row, error) {
	at := r.table.pageOf(fp)
	if err := r.readPages(at); err != nil {
		return nil, err
	}
	page, err := r.table.openPage(at, r.pages)
	return page.seek(fp), err
}

func (r *tableReader) readPages(at block) error {
	r.pages = slices.Grow(r.pages[:0], int(at.size))[:at.size]
	_, err := r.file.ReadAt(r.pages, int64(at.offset))
	return err
}

// value lends the value of a record that is no removal.
func (r *tableReader) value(record row) ([]byte, error) {
	if record.kind() != kindLarge {
		return record.inline(), nil
	}
	at, sum := record.reference()
	r.large = slices.Grow(r.large[:0], int(at.size))[:at.size]
	return r.large, r.table.readChecked(r.file, r.large, at.offset, sum)
}
