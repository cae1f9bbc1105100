package repository

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/record"
)

// MaxIDLength is the length of the longest ID, in bytes.
const MaxIDLength = broadcast.MaxIDLength

const hashedPrefix = "seenlog-sha256:"

// FitID turns any text but the empty one into a valid ID. A text that is too
// long or reserved is replaced by "seenlog-sha256:" and its SHA-256 in hex. So is
// one that already starts so, which keeps distinct texts distinct.
func FitID(text string) string {
	if text == "" || broadcast.CheckID(text) == nil && !strings.HasPrefix(text, hashedPrefix) {
		return text
	}
	return fmt.Sprintf("%s%x", hashedPrefix, sha256.Sum256([]byte(text)))
}

// fingerprint stands for an ID in memory. It holds no pointer for the collector
// to follow, and has the same size for any ID.
type fingerprint struct {
	high, low uint64
}

// hasher makes fingerprints. Its seeds are random, so nobody can prepare IDs
// that collide.
type hasher struct {
	high, low maphash.Seed
}

func newHasher() hasher {
	return hasher{maphash.MakeSeed(), maphash.MakeSeed()}
}

func (h hasher) of(id string) fingerprint {
	return fingerprint{maphash.String(h.high, id), maphash.String(h.low, id)}
}

func (h hasher) ofAll(ids []string) []fingerprint {
	keys := make([]fingerprint, len(ids))
	for i, id := range ids {
		keys[i] = h.of(id)
	}
	return keys
}

// storedIDs checks a caller's IDs, and returns them as the topic holds them. It never changes ids.
func storedIDs(scope string, ids []string) ([]string, error) {
	stored, shared := ids, true
	for i, id := range ids {
		if err := record.CheckID(id); err != nil {
			if len(ids) > 1 {
				err = fmt.Errorf("position %d: %w", i, err)
			}
			return nil, err
		}
		if scoped := record.Scoped(scope, id); scoped != id {
			if shared {
				stored, shared = slices.Clone(ids), false
			}
			stored[i] = scoped
		}
	}
	return stored, nil
}
