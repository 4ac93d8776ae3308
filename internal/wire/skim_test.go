package wire

import "testing"

func TestQuietEventsEndAtAnEventBoundary(t *testing.T) {
	const quiet, status = "data: {\"a\":1}\n\n", "data: {\"state\":\"x\"}\n\n"
	for _, test := range []struct{ skipped, rest string }{
		{quiet + quiet, ""},
		{quiet, "data: {\n"},
		{quiet, status + quiet},
		{quiet, "event: error\ndata: {\"error\":{}}\n\n"},
		{quiet, "data: {\"error\":{}}\n\n: ping\n\ndata: [DONE]\n\n"},
		{"data: {}\r\n\r\n", "data: {}\r\n\r"},
		{"", "data: {\ndata: \"state\":1}\n\n"},
		{"", "data: {}\r\r"},
	} {
		if got := QuietEvents([]byte(test.skipped + test.rest)); got != len(test.skipped) {
			t.Errorf("QuietEvents(%q) = %d, want %d", test.skipped+test.rest, got, len(test.skipped))
		}
	}
}
