package idempotency

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/seenlog/seenlog/internal/problem"
)

// formatV1 starts a stored response. The status follows, then the headers and the trailers
// as in HTTP/1.1, each block ended by an empty line, and then the body.
const formatV1 = "seenlog-http/1 "

var (
	lineEnd = []byte("\r\n")

	errNotAResponse = errors.New("the stored result is not a response in a format that this release knows")
)

// A response is what a retry gets.
type response struct {
	status          int
	header, trailer http.Header
	body            []byte
}

func responseOf(p problem.Problem) response {
	return response{status: p.Status, header: p.Header(), body: p.Body()}
}

func (r response) encode() []byte {
	out := bytes.NewBuffer(make([]byte, 0, 256+len(r.body)))
	fmt.Fprintf(out, "%s%d\r\n", formatV1, r.status)
	for _, fields := range [...]http.Header{r.header, r.trailer} {
		_ = fields.Write(out) // a buffer takes everything. As on the wire, a value's line breaks become spaces
		out.Write(lineEnd)
	}
	out.Write(r.body)
	return out.Bytes()
}

// decodeResponse returns a response whose body is part of stored.
func decodeResponse(stored []byte) (r response, err error) {
	line, rest, _ := bytes.Cut(stored, lineEnd)
	status, known := bytes.CutPrefix(line, []byte(formatV1))
	if r.status, err = strconv.Atoi(string(status)); !known || err != nil || r.status < 200 || r.status > 999 {
		return response{}, errNotAResponse
	}
	if r.header, rest, err = decodeFields(rest); err != nil {
		return response{}, err
	}
	r.trailer, r.body, err = decodeFields(rest)
	return r, err
}

func decodeFields(stored []byte) (fields http.Header, rest []byte, err error) {
	for {
		line, after, ended := bytes.Cut(stored, lineEnd)
		if ended && len(line) == 0 {
			return fields, after, nil
		}
		name, value, named := strings.Cut(string(line), ": ")
		if !ended || !named {
			return nil, nil, errNotAResponse
		}
		if fields == nil {
			fields = http.Header{}
		}
		fields[name], stored = append(fields[name], value), after
	}
}

// send writes the whole response. A client that has gone needs none, so it reports no error.
func (r response) send(w http.ResponseWriter) {
	r.copyHeader(w)
	for name := range r.trailer {
		w.Header().Add("Trailer", name)
	}
	if len(r.trailer) == 0 && len(r.body) > 0 {
		w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body)
	r.copyTrailer(w)
}

// copyHeader keeps what an outer handler has set, unless the response has a header of that name.
func (r response) copyHeader(w http.ResponseWriter) {
	out := w.Header()
	for name, values := range r.header {
		switch {
		case name == "Vary", name == "Set-Cookie":
			out[name] = append(out[name], values...)
		case name == "Content-Type" && values[0] == "":
			out[name] = nil // net/http is not to guess one
		default:
			out[name] = values
		}
	}
}

func (r response) copyTrailer(w http.ResponseWriter) {
	for name, values := range r.trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
}
