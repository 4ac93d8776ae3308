package e2e

import (
	"encoding/base64"
	"encoding/binary"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Helpers for gRPC calls and agents that generated code could not be.

// pbField returns a length-delimited field that holds parts.
func pbField(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

// pbFrame returns one gRPC frame that holds fields.
func pbFrame(fields ...string) string {
	message := strings.Join(fields, "")
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + message
}

// pbMessage is the message field of a send, with more fields in it.
func pbMessage(fields ...string) string {
	return pbField(2, pbField(1, "m"), "\x20\x01", pbField(5, pbField(1, "hello")), strings.Join(fields, ""))
}

// pbTask is the task field of a send's reply or of an event.
func pbTask(id string, fields ...string) string {
	return pbField(1, pbField(1, id), pbField(2, "context-"+id), pbField(3, "\x08\x02"), strings.Join(fields, ""))
}

var pbEchoTenant = pbField(1, echoAgent)

// grpcReply is a call's answer, read whole.
type grpcReply struct {
	Body            string
	Header, Trailer http.Header
	Code            codes.Code
	Message, Reason string

	t testing.TB
}

func (g *gateway) grpcCall(method, body string, headers ...http.Header) grpcReply {
	g.t.Helper()
	return g.grpcCallFrom(method, resendable{strings.NewReader(body), body}, headers...)
}

// resendable is a body that can be sent again, as a gRPC client does when a
// reload has retired the server.
type resendable struct {
	io.Reader
	text string
}

func (resendable) Close() error { return nil }

func (g *gateway) grpcCallFrom(method string, body io.ReadCloser, headers ...http.Header) grpcReply {
	g.t.Helper()
	request := newRequest(g.t, http.MethodPost, g.URL+"/lf.a2a.v1.A2AService/"+method, "", header("Content-Type", "application/grpc", "Te", "trailers"))
	for _, h := range headers {
		maps.Copy(request.Header, h)
	}
	request.Body, request.GetBody, request.ContentLength = body, nil, -1
	if whole, ok := body.(resendable); ok {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(whole.text)), nil }
	}
	response, err := h2cClient.Do(request)
	check(g.t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	check(g.t, err)
	wantEqual(g.t, "HTTP status", response.StatusCode, http.StatusOK)

	r := grpcReply{Body: string(content), Header: response.Header, Trailer: response.Trailer, t: g.t}
	result := r.Trailer
	if len(result) == 0 && r.Body == "" {
		result = r.Header
	}
	code, err := strconv.ParseUint(result.Get("Grpc-Status"), 10, 32)
	check(g.t, err)
	r.Code = codes.Code(code)
	r.Message, err = url.PathUnescape(result.Get("Grpc-Message"))
	check(g.t, err)
	details, err := base64.RawStdEncoding.DecodeString(result.Get("Grpc-Status-Details-Bin"))
	check(g.t, err)
	var decoded statuspb.Status
	check(g.t, proto.Unmarshal(details, &decoded))
	for _, detail := range status.FromProto(&decoded).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == "a2a-protocol.org" {
			r.Reason = info.GetReason()
		}
	}
	return r
}

// want checks the status, the reason of its ErrorInfo, and parts of its message.
func (r grpcReply) want(code codes.Code, reason string, parts ...string) grpcReply {
	r.t.Helper()
	if r.Code != code || r.Reason != reason {
		r.t.Errorf("got %v %q (%s), want %v %q", r.Code, r.Reason, r.Message, code, reason)
	}
	wantContains(r.t, "status message", r.Message, parts...)
	return r
}

func (r grpcReply) wantOK() grpcReply {
	r.t.Helper()
	return r.want(codes.OK, "")
}

// writeGRPC is a scripted agent's whole answer, with the status OK.
func writeGRPC(w http.ResponseWriter, frames string) {
	w.Header().Set("Content-Type", "application/grpc")
	_, _ = io.WriteString(w, frames)
	_ = http.NewResponseController(w).Flush()
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

// grpcAnswer makes the agent of frontScriptedGRPC answer with frames.
func grpcAnswer(frames string) http.Header {
	return header("Answer", base64.StdEncoding.EncodeToString([]byte(frames)))
}

func answerGRPCAsTold(w http.ResponseWriter, r *http.Request) {
	frames, _ := base64.StdEncoding.DecodeString(r.Header.Get("Answer")) // from grpcAnswer
	writeGRPC(w, string(frames))
}

func grpcEndpoint(agent *testAgent) string { return "endpoint grpc " + agent.Addr }

// frontScriptedGRPC publishes a scripted gRPC agent as echoAgent.
func frontScriptedGRPC(t *testing.T, handler http.HandlerFunc, settings string) (*gateway, *testAgent) {
	t.Helper()
	agent := startScripted(t, plainCard, handler)
	g := startGateway(t, basicAuth+settings+declare(echoAgent, agent, grpcEndpoint(agent)))
	g.awaitPublished(echoAgent)
	return g, agent
}
