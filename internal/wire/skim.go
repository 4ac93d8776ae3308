package wire

import "bytes"

// QuietEvents returns the length of the whole events at the start of p that
// hold neither a state nor an error. Once a stream's ids are known these tell
// nothing, and a search is many times cheaper than reading them. p must start
// between events.
func QuietEvents(p []byte) int {
	// The keys lack their first letters, which are too common to search for quickly.
	for _, key := range [...]string{`tate"`, `rror"`} {
		if i := bytes.Index(p, []byte(key)); i >= 0 {
			p = p[:i]
		}
	}
	for end := len(p); ; {
		if end = bytes.LastIndexByte(p[:end], '\n'); end < 0 {
			return 0
		}
		if before := p[:end]; bytes.HasSuffix(before, []byte("\n")) || bytes.HasSuffix(before, []byte("\n\r")) {
			return end + 1
		}
	}
}
