package identify

import (
	"bytes"
	"hash/maphash"
	"unicode/utf8"
)

const (
	payloadSlots = 4096

	// An ID is taken to be shared once its payload has changed so often. A timestamp cannot be told from
	// the rest of a binary payload, so that takes more changes than an event ever has copies.
	textChanges   = 2
	binaryChanges = 32

	// credit is how many other IDs it takes to push one that repeats out of its slot.
	credit = 8
)

var seed = maphash.MakeSeed()

// payloads remembers a hash of the payload for some recent IDs, each in the one slot that its own hash picks.
// It takes 64 KiB from its first use on.
type payloads struct {
	slots   *[payloadSlots]slot
	scratch []byte
}

type slot struct {
	id      uint64
	payload uint32
	hashed  bool
	changes uint8
	credit  uint8
}

// find returns the ID's slot, or nil if another keeps it, and whether the ID was there already.
func (p *payloads) find(id string) (s *slot, known bool) {
	if p.slots == nil {
		p.slots = new([payloadSlots]slot)
	}
	hash := maphash.String(seed, id)
	s = &p.slots[hash%payloadSlots]
	switch {
	case s.id == hash:
		s.credit = credit
		return s, true
	case s.credit > 0:
		s.credit--
		return nil, false
	}
	*s = slot{id: hash}
	return s, false
}

// isShared reports, once, that an ID keeps coming with other payloads. It reads only those of IDs that repeat.
func (p *payloads) isShared(id string, value []byte) bool {
	s, known := p.find(id)
	if !known || s.changes > binaryChanges {
		return false
	}
	hash := hashOf(withoutTimestamps(&p.scratch, value))
	changed := s.hashed && s.payload != hash
	s.payload, s.hashed = hash, true
	if !changed {
		return false
	}
	s.changes++
	if s.changes < textChanges || s.changes < binaryChanges && !isText(value) {
		return false
	}
	s.changes = binaryChanges + 1
	return true
}

// contradicts reports whether the ID came first with another payload. Timestamps count, since an update may
// change nothing but an appointment's time, or a balance that looks like one.
func (p *payloads) contradicts(id string, value []byte) bool {
	s, known := p.find(id)
	if s != nil && !known {
		s.payload = hashOf(value)
	}
	return known && s.payload != hashOf(value)
}

func hashOf(value []byte) uint32 { return uint32(maphash.Bytes(seed, value)) }

func isText(value []byte) bool {
	return utf8.Valid(value) && !bytes.ContainsFunc(value, func(r rune) bool { return r < '\t' })
}

// Payload returns the last record's value, without the schema's version if the key alone is the ID or the options
// say so. Digests of it are stored, so it must stay the same across releases.
func (p *Partition) Payload(value []byte) []byte {
	if p.decoded != nil {
		return p.decoded
	}
	return value
}

// Comparable returns [Partition.Payload] without what looks like a timestamp, until the partition's next call.
// That is a guess, which is good for a report and must never decide that a record is dropped.
func (p *Partition) Comparable(value []byte) []byte {
	return withoutTimestamps(&p.payloads.scratch, p.Payload(value))
}

// withoutTimestamps returns value itself if it has none, and else a copy in scratch.
func withoutTimestamps(scratch *[]byte, value []byte) []byte {
	const mostKept = 64 << 10
	if cap(*scratch) > mostKept {
		*scratch = nil
	}
	kept, copied := (*scratch)[:0], 0
	for i := 0; i < len(value); i++ {
		if !isDigit(value[i]) || i > 0 && isAlphanumeric(value[i-1]) {
			continue
		}
		if size := timestampSize(value[i:]); size > 0 {
			kept = append(append(kept, value[copied:i]...), 'T')
			i += size
			copied = i
		}
	}
	if copied == 0 {
		return value
	}
	kept = append(kept, value[copied:]...)
	*scratch = kept
	return kept
}

// timestampSize returns the length of the timestamp that text starts with, or 0. That is a time of day, with
// or without its date, or a count of seconds or their thousandths, and so on, from 2017 to 2039.
func timestampSize(text []byte) int {
	var size int
	switch digits := digitsAt(text); {
	case matches(text, "dddd-dd-ddTdd:dd:dd"), matches(text, "dddd-dd-dd dd:dd:dd"):
		size = len("2006-01-02T15:04:05")
	case matches(text, "dd:dd:dd"):
		size = len("15:04:05")
	case digits >= 10 && digits <= 19 && digits%3 == 1 && string(text[:2]) >= "15" && string(text[:2]) <= "21" &&
		(digits == len(text) || !isAlphanumeric(text[digits])):
		size = digits
	default:
		return 0
	}
	if matches(text[size:], ".d") {
		size += 1 + digitsAt(text[size+1:])
	}
	return size
}

// matches reports whether text starts with the pattern, in which d is any digit.
func matches(text []byte, pattern string) bool {
	if len(text) < len(pattern) {
		return false
	}
	for i := range len(pattern) {
		if pattern[i] == 'd' && !isDigit(text[i]) || pattern[i] != 'd' && pattern[i] != text[i] {
			return false
		}
	}
	return true
}

func digitsAt(text []byte) (count int) {
	for count < len(text) && isDigit(text[count]) {
		count++
	}
	return count
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isAlphanumeric(b byte) bool { return isDigit(b) || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' }
