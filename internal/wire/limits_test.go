package wire

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestRequestLimitsHoldToTheLastUnit(t *testing.T) {
	t.Parallel()
	id := func(n int) string { return strings.Repeat("a", n) }
	send := func(message string) (*Call, *Error) {
		return readRPC(rpcBody("SendMessage", `{"message":`+message+`}`))
	}
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, test := range []struct {
		name, cause string
		limit       int
		read        func(n int) (*Call, *Error)
	}{
		{"JSON-RPC nesting", "nesting", MaxNesting, func(n int) (*Call, *Error) { return send(`{"parts":` + nested(n-3) + `}`) }},
		{"REST nesting after brackets in text", "nesting", MaxNesting, func(n int) (*Call, *Error) {
			return readREST(http.MethodPost, "/tasks/A:cancel", `{"a":"\"]]]\\","b":"[[[","c":`+nested(n-1)+`}`)
		}},
		{"task id", "longer", MaxIDLength, func(n int) (*Call, *Error) { return send(`{"taskId":"` + id(n) + `"}`) }},
		{"escaped context id", "longer", MaxIDLength, func(n int) (*Call, *Error) {
			return send(`{"contextId":"` + strings.Repeat(`\u0061`, n) + `"}`)
		}},
		{"referenced id", "longer", MaxIDLength, func(n int) (*Call, *Error) { return send(`{"referenceTaskIds":["` + id(n) + `"]}`) }},
		{"id in a path", "longer", MaxIDLength, func(n int) (*Call, *Error) { return readREST(http.MethodGet, "/tasks/"+id(n), "") }},
		{"id in a query", "longer", MaxIDLength, func(n int) (*Call, *Error) { return readREST(http.MethodGet, "/tasks?contextId="+id(n), "") }},
		{"gRPC id", "longer", MaxIDLength, func(n int) (*Call, *Error) { return readGRPC(GetTask, frame(appendBytes(nil, 2, []byte(id(n))))) }},
		{"references", "references", MaxReferences, func(n int) (*Call, *Error) {
			return send(`{"referenceTaskIds":["R"` + strings.Repeat(`,"R"`, n-1) + `]}`)
		}},
		{"gRPC references", "references", MaxReferences, func(n int) (*Call, *Error) {
			return readGRPC(SendMessage, frame(appendBytes(nil, 2, slices.Repeat(appendBytes(nil, 8, []byte("R")), n))))
		}},
		{"members", "members", maxMembers, func(n int) (*Call, *Error) {
			members := make([]string, n)
			for i := range members {
				members[i] = fmt.Sprintf(`"k%d":0`, i)
			}
			return send("{" + strings.Join(members, ",") + "}")
		}},
	} {
		if _, err := test.read(test.limit); err != nil {
			t.Errorf("%s at the limit: %v", test.name, err)
		}
		if _, err := test.read(test.limit + 1); err == nil || !strings.Contains(err.Message, test.cause) || !strings.Contains(err.Message, fmt.Sprint(test.limit)) {
			t.Errorf("%s past the limit: %v, want a refusal that names it", test.name, err)
		}
	}
}

func TestReplyIDLimit(t *testing.T) {
	t.Parallel()
	for _, size := range []int{MaxIDLength, MaxIDLength + 1, 10 * MaxIDLength} {
		id := strings.Repeat("a", size)
		want := []unit{{Facts: Facts{TaskID: id}}}
		if size > MaxIDLength {
			want = []unit{{unreadable: true}}
		}
		for name, got := range map[string][]unit{
			"plain":   readUnits(sendOn(REST), TypeJSON, []byte(`{"id":"`+id+`"}`), 100),
			"escaped": readUnits(sendOn(REST), TypeJSON, []byte(`{"id":"`+strings.Repeat(`\u0061`, size)+`"}`), 100),
			"gRPC":    readUnits(sendOn(GRPC), TypeGRPC, frame(appendBytes(nil, 1, appendBytes(nil, 1, []byte(id)))), 100),
		} {
			if !slices.Equal(got, want) {
				t.Errorf("%s id of %d bytes reads as %.40v", name, size, got)
			}
		}
	}
}

// It is not parallel, since it counts the whole process's allocations.
func TestReplyReadersKeepNothingOfLargeValues(t *testing.T) {
	piece := []byte(strings.Repeat("x", 1<<16))
	for _, test := range []struct {
		binding          Binding
		mediaType, start string
	}{
		{REST, TypeJSON, `{"task":{"metadata":"`},
		{REST, TypeJSON, `{"task":{"`},
		{REST, TypeSSE, `data: {"task":{"status":{"state":"`},
		{REST, TypeSSE, `: `},
		{GRPC, TypeGRPC, "\x00\x7f\x00\x00\x00\x7a\x80\x80\x80\x80\x01"},
	} {
		reader := sendOn(test.binding).NewReplyReader(test.mediaType)
		reader.Feed([]byte(test.start))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range 128 {
			reader.Feed(piece)
		}
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
			t.Errorf("%d bytes allocated for a value of 8 MiB after %q", allocated, test.start)
		}
	}
}
