package handlers

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddya2a/caddy-a2a/internal/telemetry"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// reason is why the gateway refused a call, in the log and in metrics.
type reason string

const (
	reasonUnknownAgent    reason = "unknown_agent"
	reasonUnknownPath     reason = "unknown_path"
	reasonUnknownMethod   reason = "unknown_method"
	reasonUnauthenticated reason = "unauthenticated"
	reasonDirectiveFailed reason = "directive_failed"
	reasonNoPrincipal     reason = "no_principal"
	reasonBadRequest      reason = "bad_request"
	reasonTooLarge        reason = "too_large"
	reasonNoInterface     reason = "no_interface"
	reasonUnpublished     reason = "unpublished"
	reasonWithdrawn       reason = "withdrawn"
	reasonPolicy          reason = "policy"
	reasonRateLimited     reason = "rate_limited"
	reasonMaxStreams      reason = "max_streams"
	reasonMaxBuffered     reason = "max_buffered"
	reasonTaskNotFound    reason = telemetry.TaskNotFound
	reasonAnonymousList   reason = "anonymous_list"
	reasonWebhook         reason = "webhook"
	reasonCredentials     reason = "credentials"
	reasonStore           reason = "store"
	reasonAgentDown       reason = "agent_unreachable"
	reasonAgentStatus     reason = "agent_status"
	reasonBadReply        reason = "bad_reply"
	reasonShutdown        reason = "shutdown"
	// reasonClientLeft is no refusal to anybody: the call counts as aborted.
	reasonClientLeft reason = "client_left"
)

// refusal is an answer of the gateway's own, in place of the agent's.
type refusal struct {
	reason reason
	// answer is nil if a directive has answered already.
	answer *wire.Error
	// cause goes to the log only, since it may show an address.
	cause  error
	header http.Header
}

func refuse(why reason, answer *wire.Error) *refusal { return &refusal{reason: why, answer: answer} }

func (f *refusal) because(cause error) *refusal {
	f.cause = cause
	return f
}

func (f *refusal) write(w http.ResponseWriter, call *wire.Call) {
	if f.reason == reasonClientLeft {
		w.WriteHeader(statusClientClosed)
	}
	if f.answer == nil {
		return
	}
	for name, values := range f.header {
		if values != nil {
			w.Header()[name] = values
		}
	}
	if status := f.answer.Status; (status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests) &&
		f.reason != reasonAgentStatus && w.Header()["Retry-After"] == nil {
		w.Header().Set("Retry-After", "1")
	}
	call.WriteError(w, f.answer)
}

func badRequest(err *wire.Error) *refusal {
	if err.Kind == wire.MethodNotFound {
		return refuse(reasonUnknownMethod, err)
	}
	return refuse(reasonBadRequest, err)
}

// taskNotFound is the same to the byte for foreign and unknown ids.
func taskNotFound() *refusal {
	return refuse(reasonTaskNotFound, wire.TaskNotFound.Errorf("task not found"))
}

func storeDown(err error) *refusal {
	return refuse(reasonStore, wire.StatusErrorf(http.StatusServiceUnavailable, "the gateway's ownership store is unavailable")).because(err)
}

func badReply(why string) *refusal {
	answer := wire.InvalidAgentResponse.Errorf("the agent's reply was not passed on: %s", why)
	answer.Status = http.StatusBadGateway
	return refuse(reasonBadReply, answer).because(errors.New(why))
}

// gate is the writer that `authenticate` and `policy` get. Until a call has
// passed both, it catches a denial that a directive writes, so that the denial
// can be shaped for the client's SDK. Redirects and JSON go out as written.
type gate struct {
	http.ResponseWriter
	grpc   bool
	open   bool
	caught bool
	status int
	body   []byte
}

const longestDenialText = 512

func (g *gate) WriteHeader(status int) {
	if !g.open && g.status == 0 && status >= http.StatusOK {
		g.status = status
		g.caught = g.grpc || status >= http.StatusBadRequest && !strings.Contains(g.Header().Get("Content-Type"), "json")
	}
	if !g.caught {
		g.ResponseWriter.WriteHeader(status)
	}
}

func (g *gate) Write(p []byte) (int, error) {
	if !g.open && g.status == 0 {
		g.WriteHeader(http.StatusOK)
	}
	if !g.caught {
		return g.ResponseWriter.Write(p)
	}
	g.body = append(g.body, p[:min(len(p), longestDenialText+1-len(g.body))]...)
	return len(p), nil
}

func (g *gate) FlushError() error {
	if g.caught {
		return nil
	}
	return http.NewResponseController(g.ResponseWriter).Flush()
}

func (g *gate) Unwrap() http.ResponseWriter { return g.ResponseWriter }

// denial is the refusal for a call that directives stopped, with err or by
// answering. why is the block that they stand in.
func (g *gate) denial(why reason, err error) *refusal {
	status, text := g.status, ""
	if body := bytes.TrimSpace(g.body); len(g.body) <= longestDenialText && utf8.Valid(body) && strings.HasPrefix(g.Header().Get("Content-Type"), "text/plain") {
		text = string(body)
	}
	if err != nil && status == 0 {
		status = http.StatusInternalServerError
		if failure, ok := errors.AsType[caddyhttp.HandlerError](err); ok && failure.StatusCode != 0 {
			if status = failure.StatusCode; failure.Err != nil {
				text = failure.Err.Error()
			}
		}
	}
	if status < http.StatusBadRequest {
		status = http.StatusForbidden
	}
	// A fault's text may name an internal address.
	if text == "" || status >= http.StatusInternalServerError {
		text = strings.ToLower(http.StatusText(status))
	}
	switch status {
	case http.StatusTooManyRequests:
		why = reasonRateLimited
	case http.StatusForbidden:
		why = reasonPolicy
	}
	denial := &refusal{reason: why}
	if status >= http.StatusInternalServerError {
		denial.reason, denial.cause = reasonDirectiveFailed, err
	}
	if g.caught || g.status == 0 {
		denial.answer = wire.StatusErrorf(status, "%s", text)
	}
	return denial
}
