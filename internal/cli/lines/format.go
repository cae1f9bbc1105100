package lines

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// headLength reaches past the furthest signature, which is tar's.
	headLength = 265
	// maxLayers bounds compression within compression: a gzip file can hold itself.
	maxLayers = 4

	gzipSignature = "\x1f\x8b\x08"
)

// format is a kind of input other than plain lines.
type format struct {
	name string
	// signature matches the first bytes, read as Latin-1. None matches the start of ordinary text.
	signature *regexp.Regexp
	// unpack is nil for a format that is refused, and fix then says what to do.
	unpack func(io.Reader) (io.Reader, error)
	fix    string
}

func startsWith(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?s)^(?:` + pattern + `)`) }

func pipeThrough(command string) string { return fmt.Sprintf("pipe it through %q", command) }

const exportIt = "export it as CSV or JSON lines"

var utf16Format = &format{name: "UTF-16", signature: startsWith(`\xff\xfe|\xfe\xff`), unpack: func(r io.Reader) (io.Reader, error) {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}}

// formats are tried in order.
var formats = []*format{
	{name: "gzip", signature: startsWith(`\x1f\x8b`), unpack: func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{name: "bzip2", signature: startsWith(`BZh[1-9](1AY&SY|\x17rE8P\x90)`), unpack: func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{name: "a zip archive", signature: startsWith(`PK(\x03\x04|\x05\x06|\x07\x08)`), fix: `unpack it with "unzip -p", or if it is a spreadsheet, ` + exportIt},
	{name: "a tar archive", signature: startsWith(`[^\n]{257}ustar(\x0000|  \x00)`), fix: `unpack it with "tar -xOf"`},
	{name: "a 7z or RAR archive", signature: startsWith(`7z\xbc\xaf\x27\x1c|Rar!\x1a\x07`), fix: `unpack it with "7z x -so"`},
	{name: "compressed with xz", signature: startsWith(`\xfd7zXZ\x00`), fix: pipeThrough("xz -dc")},
	{name: "compressed with zstd", signature: startsWith(`\x28\xb5\x2f\xfd`), fix: pipeThrough("zstd -dc")},
	{name: "compressed with lz4", signature: startsWith(`\x04\x22\x4d\x18`), fix: pipeThrough("lz4 -dc")},
	{name: "compressed with compress", signature: startsWith(`\x1f\x9d`), fix: pipeThrough("gzip -dc")},
	{name: "an Office document", signature: startsWith(`\xd0\xcf\x11\xe0\xa1\xb1`), fix: exportIt},
	{name: "a Parquet file", signature: startsWith(`PAR1\x15`), fix: exportIt},
	{name: "an Avro file", signature: startsWith(`Obj\x01`), fix: exportIt},
	{name: "an SQLite database", signature: startsWith(`SQLite format 3\x00`), fix: exportIt},
	{name: "UTF-32", signature: startsWith(`\xff\xfe\x00\x00|\x00\x00\xfe\xff`), fix: pipeThrough("iconv -f UTF-32 -t UTF-8")},
	utf16Format,
	{name: "UTF-16 without a byte-order mark", signature: startsWith(`([^\x00]\x00){4}`), fix: pipeThrough("iconv -f UTF-16LE -t UTF-8")},
	{name: "UTF-16 without a byte-order mark", signature: startsWith(`(\x00[^\x00]){4}`), fix: pipeThrough("iconv -f UTF-16BE -t UTF-8")},
}

// decode unpacks the formats that hold lines, and refuses the others unless asLines is set.
func decode(source io.Reader, asLines bool) (text io.Reader, utf16 bool, err error) {
	for range maxLayers {
		var found *format
		switch source, found = sniff(source); {
		case found == nil, found.unpack == nil && asLines:
			return source, false, nil
		case found.unpack == nil:
			return nil, false, FormatError{found.name, found.fix}
		}
		unpacked, err := found.unpack(source)
		if err != nil {
			return nil, false, found.explain(err)
		}
		if source = (explainingReader{unpacked, found}); found == utf16Format {
			return source, true, nil
		}
	}
	return nil, false, fmt.Errorf("compressed %d times over; unpack it first", maxLayers)
}

// sniff returns the source's format, if any, and all of its bytes. It reads no
// further than the first line, which a slow pipe would keep it waiting for.
func sniff(source io.Reader) (io.Reader, *format) {
	buffered := bufio.NewReader(source)
	for {
		_, err := buffered.Peek(buffered.Buffered() + 1)
		head, _ := buffered.Peek(min(buffered.Buffered(), headLength))
		if source = buffered; err != nil {
			source = io.MultiReader(bytes.NewReader(head), failedReader{err})
		}
		latin1, _ := charmap.ISO8859_1.NewDecoder().Bytes(head) // every byte is a character
		enough := err != nil || len(head) == headLength || slices.Contains(head, '\n')
		switch i := slices.IndexFunc(formats, func(f *format) bool { return f.signature.Match(latin1) }); {
		case i >= 0 && (enough || len(head) >= 4): // UTF-32's mark starts with UTF-16's
			return source, formats[i]
		case enough:
			return source, nil
		}
	}
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// explainingReader names the format in the errors of its decoder.
type explainingReader struct {
	io.Reader
	format *format
}

func (r explainingReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.format.explain(err)
	}
	return n, err
}

func (f *format) explain(err error) error {
	return fmt.Errorf("the %s data is cut short or damaged: %w; fetch the file again, and run this on all of it", f.name, err)
}

// These are for a caller that wants a record on each line.
var (
	ErrJSONArray  = FormatError{"one JSON array", pipeThrough("jq -c .[]")}
	ErrJSONObject = FormatError{"JSON that is spread over several lines", pipeThrough("jq -c .")}
)

// FormatError refuses an input that would otherwise pass for a few odd lines.
type FormatError struct{ what, fix string }

func (e FormatError) Error() string {
	return fmt.Sprintf("this is %s, not lines of text; %s", e.what, e.fix)
}
