package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// reading is what an agent made of a request that names the tasks A and B.
type reading string

const (
	readsA       reading = "A"
	readsB       reading = "B"
	readsNeither reading = "neither"
	readsRefused reading = "refused"
)

// ambiguousRequest is a request that the official servers do not all read alike.
// In target and body, $A and $B are task ids, $C is A's context, $% and $U are A
// with percent and JSON escapes, and $W is a webhook.
type ambiguousRequest struct {
	name   string
	target string // a verb and a REST path; JSON-RPC if empty
	body   string
	header http.Header
	encode func(string) string
	// inGo and inJS are how the servers read it without the gateway.
	inGo, inJS reading
	// checked is set if the gateway forwards it for A's owner. Else it refuses
	// it whoever asks.
	checked bool
}

func ambiguousRequests() []ambiguousRequest {
	const a, b, neither, refused = readsA, readsB, readsNeither, readsRefused
	const rest = `"messageId":"m","role":"ROLE_USER","parts":[{"text":"hello"}]`
	sending := func(members string) string { return rpcBody("SendMessage", sendParams("hello", members)) }
	typed := func(mediaType string) http.Header { return header("Content-Type", mediaType) }
	encoded := func(encoding string) http.Header { return header("Content-Encoding", encoding) }
	plain, getA := sending(`"taskId":"$A"`), rpcBody("GetTask", `{"id":"$A"}`)
	return []ambiguousRequest{
		{name: "plain", body: plain, inGo: a, inJS: a, checked: true},
		{name: "task_id", body: sending(`"task_id":"$A"`), inGo: neither, inJS: a, checked: true},
		{name: "context_id", body: sending(`"context_id":"$C"`), inGo: neither, inJS: a, checked: true},
		{name: "reference_task_ids", body: sending(`"reference_task_ids":["$A"]`), inGo: neither, inJS: a, checked: true},
		{name: "TASKID", body: sending(`"TASKID":"$A"`), inGo: a, inJS: neither},
		{name: "long s and Kelvin sign", body: sending("\"ta\u017f\u212aId\":\"$A\""), inGo: a, inJS: neither},
		{name: "METHOD", body: strings.Replace(getA, "method", "METHOD", 1), inGo: a, inJS: refused},
		{name: "PARAMS", body: strings.Replace(getA, "params", "PARAMS", 1), inGo: a, inJS: refused},
		{name: "ID", body: rpcBody("GetTask", `{"ID":"$A"}`), inGo: a, inJS: refused},
		{name: "escaped key", body: sending(`"t\u0061skId":"$A"`), inGo: a, inJS: a, checked: true},
		{name: "escaped value", body: sending(`"taskId":"$U"`), inGo: a, inJS: a, checked: true},
		{name: "taskId twice", body: sending(`"taskId":"$A","taskId":"$B"`), inGo: b, inJS: b},
		{name: "taskId then null", body: sending(`"taskId":"$A","taskId":null`), inGo: a, inJS: neither},
		{name: "taskId and task_id", body: sending(`"taskId":"$A","task_id":"$B"`), inGo: a, inJS: a},
		{name: "taskId and TaskId", body: sending(`"taskId":"$A","TaskId":"$B"`), inGo: b, inJS: a},
		{name: "message twice", body: rpcBody("SendMessage", `{"message":{"taskId":"$A",`+rest+`},"message":{`+rest+`}}`), inGo: a, inJS: neither},
		{name: "id in an array", body: sending(`"taskId":["$A"]`), inGo: refused, inJS: a},
		{name: "no request id", body: strings.Replace(getA, `"id":1,`, "", 1), inGo: a, inJS: a, checked: true},
		{name: "batch", body: "[" + getA + "]", inGo: refused, inJS: refused},
		{name: "trailing data", body: getA + rpcBody("GetTask", `{"id":"$B"}`), inGo: refused, inJS: refused},
		{name: "positional params", body: rpcBody("GetTask", `["$A"]`), inGo: refused, inJS: refused},
		{name: "gzip", body: plain, header: encoded("gzip"), encode: compressedBy(gzip.NewWriter), inGo: refused, inJS: a},
		{name: "deflate", body: plain, header: encoded("deflate"), encode: compressedBy(zlib.NewWriter), inGo: refused, inJS: a},
		{name: "br", body: plain, header: encoded("br"), encode: storedAsBrotli, inGo: refused, inJS: a},
		{name: "BOM", body: "\ufeff" + plain, inGo: refused, inJS: a},
		{name: "UTF-16 with charset", body: plain, header: typed("application/json; charset=utf-16le"), encode: inUTF16LE, inGo: refused, inJS: a},
		{name: "UTF-16 without charset", body: plain, encode: inUTF16LE, inGo: refused, inJS: refused},
		{name: "UTF-7", body: sending(`"t+AGE-skId":"$A"`), header: typed("application/json; charset=utf-7"), inGo: neither, inJS: a},
		{name: "plain text", body: plain, header: typed("text/plain"), inGo: a, inJS: refused},
		{name: "escaped id in the path", target: "GET /tasks/$%", inGo: a, inJS: a, checked: true},
		{name: "upper-case path", target: "GET /TASKS/$A", inGo: refused, inJS: a},
		{name: "final slash", target: "GET /tasks/$A/", inGo: refused, inJS: a},
		{name: "upper-case verb", target: "POST /tasks/$A:CANCEL", inGo: refused, inJS: a},
		{name: "escaped letter", target: "GET /t%61sks/$A", inGo: a, inJS: refused},
		{name: "escaped colon", target: "POST /tasks/$A%3Acancel", inGo: a, inJS: refused},
		{name: "escaped slash", target: "GET /tasks%2F$A", inGo: refused, inJS: refused},
		{name: "unknown tenant", target: "GET /anything/tasks/$A", inGo: refused, inJS: refused},
		{name: "tenant called tasks", target: "POST /tasks/message:send", body: sendParams("hello"), inGo: refused, inJS: neither},
		{name: "dot segments", target: "GET /tasks/$B/../$A", inGo: refused, inJS: refused},
		{name: "subscribe by GET", target: "GET /tasks/$A:subscribe", inGo: a, inJS: a, checked: true},
		{name: "HEAD", target: "HEAD /tasks/$A", inGo: neither, inJS: neither},
		{name: "path and body", target: "POST /tasks/$A:cancel", body: `{"id":"$B"}`, inGo: a, inJS: a},
		{name: "path and query", target: "GET /tasks/$A?id=$B", inGo: a, inJS: a},
		{name: "path and push config", target: "POST /tasks/$A/pushNotificationConfigs", body: `{"taskId":"$B","id":"c","url":"$W"}`, inGo: a, inJS: a},
		{
			name: "path and 0.3 push config", target: "POST /v1/tasks/$A/pushNotificationConfigs", header: header("A2A-Version", "0.3"),
			body: `{"name":"tasks/$B/pushNotificationConfigs/c","pushNotificationConfig":{"id":"c","url":"$W"}}`, inGo: refused, inJS: b,
		},
		{
			name: "path and wrapped 0.3 push config", target: "POST /v1/tasks/$A/pushNotificationConfigs", header: header("A2A-Version", "0.3"),
			body: `{"parent":"tasks/$B","configId":"c","config":{"name":"tasks/$B/pushNotificationConfigs/c","pushNotificationConfig":{"id":"c","url":"$W"}}}`,
			inGo: a, inJS: refused,
		},
	}
}

func compressedBy[W io.WriteCloser](newWriter func(io.Writer) W) func(string) string {
	return func(text string) string {
		var out bytes.Buffer // never fails
		w := newWriter(&out)
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return out.String()
	}
}

// storedAsBrotli writes one uncompressed meta-block and an empty last one (RFC 7932, 9.2).
func storedAsBrotli(text string) string {
	return string(binary.LittleEndian.AppendUint32(nil, uint32(len(text)-1)<<4|1<<20)[:3]) + text + "\x03"
}

func inUTF16LE(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = binary.LittleEndian.AppendUint16(out, unit)
	}
	return string(out)
}

// readingsDoor is one caller's way to an agent.
type readingsDoor struct {
	rpcURL, restURL, webhook string
	credentials              http.Header
}

// newTask returns a task that can still be continued, canceled and watched.
func (d readingsDoor) newTask(t testing.TB) a2a.TaskInfo {
	t.Helper()
	var envelope struct{ Result struct{ Task a2a.Task } }
	rpc(t, d.rpcURL, "SendMessage", sendParams("state input-required"), d.credentials).wantResult().decode(&envelope)
	task := envelope.Result.Task.TaskInfo()
	// The Go server answers before it lets go of a task, and a cancel fails
	// meanwhile. A send waits for that, even one refused for its context.
	mismatch := fmt.Sprintf(`"taskId":%q,"contextId":%q`, task.TaskID, a2a.NewContextID())
	rpc(t, d.rpcURL, "SendMessage", sendParams("hello", mismatch), d.credentials).rpcError()
	return task
}

// read sends the request, and tells by the ids in the answer how it was read.
func (d readingsDoor) read(t testing.TB, request ambiguousRequest, a, b a2a.TaskInfo) reading {
	t.Helper()
	idA, idB := string(a.TaskID), string(b.TaskID)
	fill := strings.NewReplacer("$A", idA, "$B", idB, "$C", a.ContextID, "$W", d.webhook,
		"$%", fmt.Sprintf("%%%02X%s", idA[0], idA[1:]), "$U", fmt.Sprintf(`\u%04x%s`, idA[0], idA[1:])).Replace
	verb, url, body := http.MethodPost, d.rpcURL, fill(request.body)
	if restVerb, path, ok := strings.Cut(request.target, " "); ok {
		verb, url = restVerb, d.restURL+fill(path)
	}
	if request.encode != nil {
		body = request.encode(body)
	}
	response := open(t, newRequest(t, verb, url, body, v1, d.credentials, request.header))
	defer func() { _ = response.Body.Close() }()

	var answer string
	for lines := bufio.NewScanner(response.Body); !strings.Contains(answer, "data: ") && lines.Scan(); {
		answer += lines.Text() // of a stream, up to its first event
	}
	switch {
	case response.StatusCode >= http.StatusMultipleChoices || strings.Contains(answer, `"error":`):
		return readsRefused
	case strings.Contains(answer, idA) || strings.Contains(answer, a.ContextID):
		return readsA
	case strings.Contains(answer, idB):
		return readsB
	}
	return readsNeither
}

func TestAmbiguousRequestsAreRefusedOrChecked(t *testing.T) {
	t.Parallel()
	agents := map[string]*testAgent{"demo/go": startFullGoAgent(t), "demo/js": startJSAgent(t, jsSDK13)}
	g := startGateway(t, basicAuth+interopWebhooks+declare("demo/go", agents["demo/go"])+declare("demo/js", agents["demo/js"]))
	webhook := startInteropWebhook(t)

	for name, agent := range agents {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g.in(t).awaitPublished(name)
			direct := readingsDoor{agent.URL + "/rpc", agent.URL + "/rest", webhook, nobody}
			owners := readingsDoor{g.base(name), g.base(name), webhook, owner}
			others := readingsDoor{g.base(name), g.base(name), webhook, other}
			for _, request := range ambiguousRequests() {
				t.Run(request.name, func(t *testing.T) {
					want := request.inGo
					if name == "demo/js" {
						want = request.inJS
					}
					wantEqual(t, "without the gateway", direct.read(t, request, direct.newTask(t), direct.newTask(t)), want)

					a, b, othersTask := owners.newTask(t), owners.newTask(t), others.newTask(t)
					agent.wantNoCalls(t, func() {
						wantEqual(t, "for a user who owns B only", others.read(t, request, a, othersTask), readsRefused)
						if !request.checked {
							wantEqual(t, "for a user who owns A only", others.read(t, request, othersTask, b), readsRefused)
							wantEqual(t, "for the owner of both", owners.read(t, request, a, b), readsRefused)
						}
					})
					if request.checked {
						wantEqual(t, "for the owner", owners.read(t, request, a, b), want)
					}
				})
			}
		})
	}
}
