package backup

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/repository"
)

func TestARelaysGoldenFileIsWrittenAndRead(t *testing.T) {
	want, err := os.ReadFile("testdata/export-v2.jsonl")
	expect.NoError(t, err)
	id, added := record.FingerprintOf("order-17"), time.Date(2026, 3, 1, 9, 0, 0, 123e6, time.UTC)
	var got strings.Builder
	file := newEncoder(&got)
	expect.NoError(t, file.begin(firstLine{Version: relayVersion, Topic: "orders-ids", Exported: time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC), Rule: "key"}),
		file.write(entry{fingerprint: &id, added: added}), file.write(entry{fingerprint: &id, added: added, payloadDigest: 4e9}), file.end())
	if got.String() != string(want) {
		t.Errorf("got\n%s", &got)
	}
	entries, err := decodeAll(string(want), "")
	if err != nil || len(entries) != 2 || entries[0].payloadDigest != 0 || entries[1].payloadDigest != 4e9 || fingerprintOf(entries[0]) != id || !entries[0].added.Equal(added) {
		t.Errorf("read %+v, %v", entries, err)
	}
}

func TestABadFingerprintIsRefused(t *testing.T) {
	digits := strings.Repeat("ab", record.FingerprintSize)
	for line, want := range map[string]string{
		`{"fingerprint":"abcd"}`:                       "32 hexadecimal digits",
		`{"fingerprint":"` + digits[2:] + `zz"}`:       "32 hexadecimal digits",
		`{"fingerprint":"` + digits + `","id":"a"}`:    "give one",
		`{"fingerprint":"` + digits + `","scope":"a"}`: "give one",
	} {
		if _, err := decodeAll(line, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestARepositorysIDGetsTheFingerprintThatARelayReads(t *testing.T) {
	for _, id := range []string{"a", "\x00\xff", record.HashedPrefix + "00", strings.Repeat("x", record.MaxIDLength), strings.Repeat("x", record.MaxIDLength+1)} {
		for _, scope := range []string{"", "mail"} {
			if fingerprintOf(entry{stored: record.Scoped(scope, repository.FitID(id))}) != record.FingerprintOf(id) {
				t.Errorf("%.20q, of %d bytes, in scope %q has another fingerprint", id, len(id), scope)
			}
		}
	}
}

func TestARepositorysDigestBecomesTheOneThatARelayClaims(t *testing.T) {
	stored := entry{attachment: record.Attachment{Digest: record.DigestOf([]byte("abc"))}}
	if got := digestOf(stored); got != 0xba7816bf || got != record.ClaimDigest([]byte("abc")) || digestOf(entry{}) != 0 {
		t.Errorf("got %x", got)
	}
}
