package inspect

import (
	"fmt"
	"slices"
)

const maxWarnings = 100

// warnings collects distinct remarks, up to a limit. Card text goes into one
// with %q and a precision, so that a remark is one short line.
type warnings struct {
	lines []string
	more  bool
}

func (w *warnings) add(format string, args ...any) {
	if w.more {
		return
	}
	if line := fmt.Sprintf(format, args...); !slices.Contains(w.lines, line) {
		if w.more = len(w.lines) == maxWarnings; w.more {
			line = "there are more warnings than these"
		}
		w.lines = append(w.lines, line)
	}
}

// list is never nil, so that its JSON is an array.
func (w *warnings) list() []string { return append([]string{}, w.lines...) }
