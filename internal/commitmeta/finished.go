package commitmeta

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"io"
	"slices"
	"strings"
)

// Finished is a set of offsets from a committed one on, whose records need no handling. Its ranges
// ascend and do not touch.
type Finished []Range

// Range holds the offsets from From up to, but without, To.
type Range struct{ From, To int64 }

const (
	finishedField = " finished="
	// longestField leaves room for the other fields in the brokers' default offset.metadata.max.bytes.
	longestField = 3500
	// longestRuns bounds what a field may inflate to, in bytes.
	longestRuns = 1 << 20
)

// With appends a range that lies after the others, unless it is empty.
func (f Finished) With(from, to int64) Finished {
	switch last := len(f) - 1; {
	case from >= to:
	case last >= 0 && f[last].To == from:
		f[last].To = to
	default:
		f = append(f, Range{from, to})
	}
	return f
}

// Contains reports whether an offset is in the set.
func (f Finished) Contains(offset int64) bool {
	i, _ := slices.BinarySearchFunc(f, offset+1, func(r Range, end int64) int { return cmp.Compare(r.To, end) })
	return i < len(f) && f[i].From <= offset
}

// Field returns the text to append to the metadata of a commit at that offset, and whether all
// ranges had room in it. It holds the offset and then the lengths of the runs, unfinished and
// finished in turn, as varints, deflated, in base64.
func (f Finished) Field(committed int64) (field string, whole bool) {
	for n := len(f); n > 0; n = n * 3 / 4 {
		runs, at := binary.AppendUvarint(nil, uint64(committed)), committed
		for _, r := range f[:n] {
			runs = binary.AppendUvarint(binary.AppendUvarint(runs, uint64(r.From-at)), uint64(r.To-r.From))
			at = r.To
		}
		if field = finishedField + base64.RawURLEncoding.EncodeToString(deflate(runs)); len(field) <= longestField && len(runs) <= longestRuns {
			return field, n == len(f)
		}
	}
	return "", len(f) == 0
}

func deflate(data []byte) []byte {
	var deflated bytes.Buffer
	w, _ := flate.NewWriter(&deflated, flate.HuffmanOnly) // the level is valid, and a buffer takes all
	_, _ = w.Write(data)
	_ = w.Close()
	return deflated.Bytes()
}

// ParseFinished returns the set in the metadata of a commit at that offset. It is empty if the
// field is missing or damaged, or was written for another offset.
func ParseFinished(text *string, committed int64) Finished {
	field := fieldOf(text, finishedField)
	if field == "" || committed < 0 {
		return nil
	}
	runs, err := io.ReadAll(io.LimitReader(flate.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(field))), longestRuns))
	if err != nil {
		return nil
	}
	var edges []int64
	for at := int64(0); len(runs) > 0; {
		length, size := binary.Uvarint(runs)
		if size <= 0 || at+int64(length) < at {
			return nil
		}
		at, runs = at+int64(length), runs[size:]
		edges = append(edges, at)
	}
	if len(edges)%2 == 0 || edges[0] != committed {
		return nil
	}
	var f Finished
	for pair := range slices.Chunk(edges[1:], 2) {
		f = f.With(pair[0], pair[1])
	}
	return f
}
