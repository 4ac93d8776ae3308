package wire

import (
	"net/http"
	"strings"
	"testing"
)

// The fuzz targets say nothing of a refused request, so this keeps them honest.
func TestEveryRowAcceptsOneOfItsSeeds(t *testing.T) {
	t.Parallel()
	for _, row := range Table {
		accepted := false
		for _, params := range seedParams(row.Op) {
			var c *Call
			var err *Error
			switch row.Binding {
			case JSONRPC:
				c, err = readRPC(rpcBody(row.Name, params))
			case REST:
				c, err = readREST(row.Verbs[0], strings.NewReplacer("{task}", "A", "{config}", "p").Replace(row.Name), params)
			case GRPC:
				c, err = readGRPC(row.Op, frame(protoOf(t, sdkRequests[row.Op].proto, params)))
			}
			accepted = accepted || err == nil && c.row == row
		}
		if !accepted {
			t.Errorf("%s %s %s accepts none", row.Binding, row.Version, row.Name)
		}
	}
}

func TestAWebhookInAnotherVersionsPlaceIsRefused(t *testing.T) {
	t.Parallel()
	const hook = `{"url":"https://a.example/"}`
	for _, test := range []struct{ method, path, accepted, stray string }{
		{"CreateTaskPushNotificationConfig", "/tasks/A/pushNotificationConfigs", `{"taskId":"A","url":"u","config":%}`, hook},
		{"CreateTaskPushNotificationConfig", "/tasks/A/pushNotificationConfigs", `{"taskId":"A","url":"u","push_notification_config":%}`, hook},
		{"tasks/pushNotificationConfig/set", "/v1/tasks/A/pushNotificationConfigs", `{"taskId":"A","pushNotificationConfig":` + hook + `,"URL":%}`, `"u"`},
		{"", "/v1/tasks/A/pushNotificationConfigs", `{"config":{"url":%,"pushNotificationConfig":` + hook + `}}`, `"u"`},
	} {
		for value, refused := range map[string]bool{"null": false, `""`: false, test.stray: true} {
			params := strings.Replace(test.accepted, "%", value, 1)
			if _, err := readREST(http.MethodPost, test.path, params); (err != nil) != refused {
				t.Errorf("%s %s: %v", test.path, params, err)
			}
			if _, err := readRPC(rpcBody(test.method, params)); test.method != "" && (err != nil) != refused {
				t.Errorf("%s %s: %v", test.method, params, err)
			}
		}
	}
}

// Go's decoders keep the last of two keys, as a careless gateway would, so the
// fuzz targets cannot show most of these.
func TestJSONSecondReadingsAreRefused(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ params, cause string }{
		{`{"message":{"taskId":"A","taskId":null}}`, "duplicate key"},
		{`{"message":{"taskId":"A","task_\u0069d":""}}`, "duplicate key"},
		{`{"message":{},"configuration":{"pushNotificationConfig":{"url":"a","url":"b"}}}`, "duplicate key"},
		{`{"message":{},"configuration":{"pushNotificationConfig":{"url":"a"},"pushNotification":{"url":"b"}}}`, "two webhooks"},
		{`{"message":{"ta\u017f\u212aId":"A"}}`, "must be spelt"},
		{`{"message":{"taskId":["A"]}}`, "must be a string"},
		{`{"message":{"referenceTaskIds":"A"}}`, "must be an array"},
		{`{"message":{"contextId":"\ud83d"}}`, "surrogate"},
		{`{"message":{"contextId":"C\u0000"}}`, "control character"},
	} {
		_, rpcErr := readRPC(rpcBody("SendMessage", test.params))
		_, restErr := readREST(http.MethodPost, "/v1/message:send", test.params)
		for _, err := range []*Error{rpcErr, restErr} {
			if err == nil || !strings.Contains(err.Message, test.cause) {
				t.Errorf("%s: got %v, want %q", test.params, err, test.cause)
			}
		}
	}
}

func TestGRPCSecondReadingsAreRefused(t *testing.T) {
	t.Parallel()
	task := func(id string) []byte { return appendBytes(nil, 3, []byte(id)) }
	valid := appendBytes(nil, 2, task("A"))
	for cause, body := range map[string][]byte{
		"duplicate field task_id": frame(appendBytes(nil, 2, append(task("A"), task("")...))),
		"duplicate field message": frame(appendBytes(valid[:len(valid):len(valid)], 2, nil)),
		"wrong wire type":         frame(appendBytes(nil, 2, []byte{3 << 3, 1})),
		"invalid UTF-8":           frame(appendBytes(nil, 2, task("\xff"))),
		"malformed":               frame(append([]byte{0x7b, 0x7c}, valid...)),
		"compressed":              append([]byte{1}, frame(valid)[1:]...),
		"second message":          append(frame(valid), frame(valid)...),
		"incomplete":              frame(valid)[:7],
	} {
		if _, err := readGRPC(SendMessage, body); err == nil || !strings.Contains(err.Message, cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestAListedTaskIsNotNamedByItsDatabaseKey(t *testing.T) {
	t.Parallel()
	page, err := sendOn(REST).ReadPage([]byte(`{"tasks":[{"_id":"row","id":"A"}]}`))
	if err != nil || len(page.Tasks) != 1 || page.Tasks[0].ID != "A" {
		t.Errorf("got %+v, %v", page, err)
	}
}
