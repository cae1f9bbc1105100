package window

import "github.com/seenlog/seenlog/internal/record"

// Note is what the window keeps of the attachment of an ID's last add. The zero value is none.
type Note struct {
	Digest record.Digest
	// resultEnd is the offset after the record that holds the result, or 0.
	resultEnd int64
}

// NoteOf returns the note for an attachment, which may be nil, of the record at an offset.
func NoteOf(a *record.Attachment, offset int64) Note {
	switch {
	case a == nil:
		return Note{}
	case a.HasResult:
		return Note{a.Digest, offset + 1}
	}
	return Note{Digest: a.Digest}
}

// Result returns the offset of the record that holds the ID's result, if one does.
func (n Note) Result() (offset int64, stored bool) {
	return n.resultEnd - 1, n.resultEnd > 0
}

const notesPerPage = 1 << 12

// notes are by node, in pages that are made as they are needed. So a window of plain
// IDs has none, and a note ends with its ID, however that leaves.
type notes []*[notesPerPage]Note

func (n notes) get(i uint32) Note {
	if page := int(i / notesPerPage); page < len(n) && n[page] != nil {
		return n[page][i%notesPerPage]
	}
	return Note{}
}

func (n *notes) set(i uint32, note Note) {
	if n.get(i) == note {
		return
	}
	page := int(i / notesPerPage)
	for len(*n) <= page {
		*n = append(*n, nil)
	}
	if (*n)[page] == nil {
		(*n)[page] = new([notesPerPage]Note)
	}
	(*n)[page][i%notesPerPage] = note
}

// Note returns an ID's note, expired or not.
func (w *Window) Note(key Key) Note {
	if w.notes == nil {
		return Note{}
	}
	if i, found := w.find(key); found {
		return w.notes.get(i)
	}
	return Note{}
}

// Annotate sets the note of an ID that is there. Put leaves an ID with none.
func (w *Window) Annotate(key Key, note Note) {
	if i, found := w.find(key); found {
		w.notes.set(i, note)
	}
}
