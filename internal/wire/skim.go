package wire

import (
	"bytes"
	"encoding/binary"
)

// QuietEvents returns the length of the whole events at the start of p that
// hold neither a state nor an error. Once a stream's ids are known these tell
// nothing, and a search is many times cheaper than reading them. p must start
// between events.
func QuietEvents(p []byte) int {
	for end := firstTellingKey(p); ; {
		if end = bytes.LastIndexByte(p[:end], '\n'); end < 0 {
			return 0
		}
		if before := p[:end]; bytes.HasSuffix(before, []byte("\n")) || bytes.HasSuffix(before, []byte("\n\r")) {
			return end + 1
		}
	}
}

const (
	wordLen = 4
	// keyLen is the shortest length that covers a whole word wherever it starts.
	keyLen   = 2*wordLen - 1
	hashBits = 12
)

var tellingKeys = [...][]byte{[]byte(`"state"`), []byte(`"error"`)}

// wordOffsets holds, for the hash of each word in a telling key, a bit for
// where in the key that word starts.
var wordOffsets = func() (offsets [1 << hashBits]uint8) {
	for _, key := range tellingKeys {
		for offset := range wordLen {
			offsets[hashWord(key[offset:])] |= 1 << offset
		}
	}
	return offsets
}()

// hashWord ignores ASCII case.
func hashWord(p []byte) uint32 {
	return (binary.LittleEndian.Uint32(p) | 0x20202020) * 0x9e3779b1 >> (32 - hashBits)
}

// firstTellingKey returns where the first telling key starts, or len(p). It
// looks at one word in four positions, because bytes.Index stops at each copy of
// a key's first byte, and JSON is full of every byte in these keys.
func firstTellingKey(p []byte) int {
	for at := 0; at <= len(p)-wordLen; at += wordLen {
		offsets := wordOffsets[hashWord(p[at:at+wordLen])]
		if offsets == 0 {
			continue
		}
		for offset := min(at, wordLen-1); offset >= 0; offset-- {
			if offsets&(1<<offset) != 0 && startsWithTellingKey(p[at-offset:]) {
				return at - offset
			}
		}
	}
	return len(p)
}

func startsWithTellingKey(p []byte) bool {
	return len(p) >= keyLen && p[0] == '"' && (bytes.EqualFold(p[:keyLen], tellingKeys[0]) || bytes.EqualFold(p[:keyLen], tellingKeys[1]))
}
