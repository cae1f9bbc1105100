package idempotency

import (
	"bytes"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestParseKey(t *testing.T) {
	longest := strings.Repeat("k", 255)
	for header, want := range map[string]string{
		`abc`: `abc`, `"abc"`: `abc`, " \"abc\"\t": `abc`, `a b,c`: `a b,c`, `" a"`: ` a`,
		`"a\"b\\c"`: `a"b\c`, `a"b\c`: `a"b\c`, longest: longest, `"` + longest + `"`: longest,

		``: ``, `""`: ``, `"`: ``, `"abc`: ``, `"abc\"`: ``, `"abc\`: ``, `"a\b"`: ``, `"a"b`: ``, `"a";x=1`: ``, `"a", "b"`: ``,
		"a\tb": ``, "a\nb": ``, "\x7f": ``, "é": ``, "\"\xff\"": ``, longest + "k": ``,
	} {
		if got, ok := parseKey([]string{header}); ok != (want != "") || ok && got != want {
			t.Errorf("%q: got %q, %v, want %q", header, got, ok, want)
		}
	}
	if _, ok := parseKey([]string{"a", "a"}); ok {
		t.Error("a repeated header was taken")
	}
}

// The sums are those of sha256sum, over the texts that docs/http.md gives.
func TestStoredIDAndDigestNeverChange(t *testing.T) {
	if got := storedID("order-1", "Bearer abc"); got != "http:43640034e598819dfba90a3c5e3b66871aa14d5188c97665fe270f20bf2284a4" {
		t.Errorf("the ID is %s", got)
	}
	for _, target := range []string{"/charges?a=1", "http://example.com/charges?a=1"} {
		sum := digest("order-1", "Bearer abc", httptest.NewRequest(http.MethodPost, target, nil), []byte("amount=5"))
		if got := hex.EncodeToString(sum); got != "76489b7f33a75bb80265120e43d8df38d5073476c5137c454d2dc65ec558c031" {
			t.Errorf("the digest of %s is %s", target, got)
		}
	}
}

func TestGoldenResponses(t *testing.T) {
	for name, want := range map[string]response{
		"empty": {status: 204, body: []byte{}},
		"full": {
			status:  201,
			header:  http.Header{"Content-Type": {""}, "Link": {"</b>", "</a>"}, "X-Name": {"caf\xe9: 1"}},
			trailer: http.Header{"Checksum": {"7"}},
			body:    []byte("one\r\n\r\n\x00\xff"),
		},
	} {
		golden, err := os.ReadFile("testdata/response-v1-" + name + ".bin")
		if err != nil {
			t.Fatal(err)
		}
		if got, err := decodeResponse(golden); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: decoded %+v, %v", name, got, err)
		}
		if got := want.encode(); !bytes.Equal(got, golden) {
			t.Errorf("%s: encoded %q", name, got)
		}
	}
}

func TestDecodeRejects(t *testing.T) {
	for _, stored := range []string{
		"", `{"id":1}`, "200\r\n\r\n\r\n", "seenlog-http/2 200\r\n\r\n\r\n", "seenlog-http/1 101\r\n\r\n\r\n", "seenlog-http/1 1000\r\n\r\n\r\n",
		"seenlog-http/1 200", "seenlog-http/1 200\r\n\r\n", "seenlog-http/1 200\r\nA\r\n\r\n\r\n", "seenlog-http/1 200\r\nA: b",
	} {
		if got, err := decodeResponse([]byte(stored)); err == nil {
			t.Errorf("%q gave %+v", stored, got)
		}
	}
}

func FuzzDecodeResponse(f *testing.F) {
	f.Add([]byte("seenlog-http/1 200\r\nContent-Type: \r\nA: b\r\n\r\nC: d\r\n\r\nbody"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if got, err := decodeResponse(stored); err == nil {
			got.send(httptest.NewRecorder())
			if again, err := decodeResponse(got.encode()); err != nil || again.status != got.status || !bytes.Equal(again.body, got.body) {
				t.Errorf("%+v came back as %+v, %v", got, again, err)
			}
		}
	})
}

// No header can spill into another, or into the body.
func FuzzEncodeResponse(f *testing.F) {
	f.Add("X-Name", "a\r\n\r\nB: c", []byte("\r\n"))
	f.Add("A: b\r\nC", "", []byte{})
	f.Fuzz(func(t *testing.T, name, value string, body []byte) {
		fields := http.Header{name: {value}}
		got, err := decodeResponse(response{status: 200, header: fields, trailer: fields, body: body}.encode())
		if err != nil || !bytes.Equal(got.body, body) || len(got.header) != len(got.header[name]) || !reflect.DeepEqual(got.header, got.trailer) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func FuzzParseKey(f *testing.F) {
	f.Add(`"a\"b"`)
	f.Fuzz(func(t *testing.T, header string) {
		if key, ok := parseKey([]string{header}); ok {
			quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`
			if again, ok := parseKey([]string{quoted}); !ok || again != key || strings.Contains(key, "\n") {
				t.Errorf("%q is %q, but %q in quotes", header, key, again)
			}
		}
	})
}
