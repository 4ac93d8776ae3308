package wire

import "bytes"

// QuietEvents returns the length of the whole events at the start of p that
// hold neither a state nor an error. Once a stream's ids are known these tell
// nothing, and a search is many times cheaper than reading them. p must start
// between events.
func QuietEvents(p []byte) int {
	if i := bytes.Index(p, []byte(`state"`)); i >= 0 {
		p = p[:i]
	}
	end := wholeEvents(p)
	// An error ends its stream, so only the last event can be one.
	if last := wholeEvents(p[:max(0, end-1)]); bytes.Contains(p[last:end], []byte(`error"`)) {
		return last
	}
	return end
}

// wholeEvents returns the length of p up to its last blank line.
func wholeEvents(p []byte) int {
	for end := len(p); ; {
		if end = bytes.LastIndexByte(p[:end], '\n'); end < 0 {
			return 0
		}
		if before := p[:end]; bytes.HasSuffix(before, []byte("\n")) || bytes.HasSuffix(before, []byte("\n\r")) {
			return end + 1
		}
	}
}
