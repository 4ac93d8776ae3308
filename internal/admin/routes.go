// Package admin is the management API: agents' status, owners, and fetch-card.
package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"go.uber.org/zap"

	"github.com/caddya2a/caddy-a2a/internal/fleet"
	"github.com/caddya2a/caddy-a2a/internal/ledger"
)

const agentPath = "/a2a/agents/{namespace}/{name}"

var routes = []struct {
	pattern string
	action  Action
	// answer returns what to send as JSON, or an http.Handler that sends it.
	answer func(*Request) (any, error)
}{
	{"GET /a2a/agents", View, listAgents},
	{"GET " + agentPath, View, showAgent},
	{"POST " + agentPath + "/refresh", Refresh, refreshAgent},
	{"GET " + agentPath + "/tasks/{id}/owner", ShowOwner, showOwner(ledger.Task)},
	{"PUT " + agentPath + "/tasks/{id}/owner", ChangeOwner, assignOwner(ledger.Task)},
	{"DELETE " + agentPath + "/tasks/{id}/owner", ChangeOwner, releaseOwner(ledger.Task)},
	{"GET " + agentPath + "/contexts/{id}/owner", ShowOwner, showOwner(ledger.Context)},
	{"PUT " + agentPath + "/contexts/{id}/owner", ChangeOwner, assignOwner(ledger.Context)},
	{"DELETE " + agentPath + "/contexts/{id}/owner", ChangeOwner, releaseOwner(ledger.Context)},
	{"GET " + OwnersPath, ExportOwners, exportOwners},
	{"POST " + OwnersPath, ImportOwners, importOwners},
	{"POST /a2a/fetch-card", FetchCard, fetchCard},
	{"POST /v1/a2a/fetch-card", FetchCard, fetchCard},
}

// Request is a request with what it may act on, and who sent it.
type Request struct {
	*http.Request
	Fleet *fleet.Fleet
	// Log names the sender in each entry.
	Log *zap.Logger
}

// Error is a refusal, as the API sends it.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	// Field is the part of the request's body that is wrong.
	Field string `json:"field,omitempty"`
}

func (e *Error) Error() string { return e.Message }

func errorf(status int, format string, args ...any) *Error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func invalid(field, format string, args ...any) *Error {
	return &Error{Status: http.StatusUnprocessableEntity, Message: field + ": " + fmt.Sprintf(format, args...), Field: field}
}

// A Guard runs then if the sender may take the action, and otherwise answers.
type Guard func(w http.ResponseWriter, r *http.Request, action Action, then func(*Request))

// Mount adds the API's routes to mux.
func Mount(mux *http.ServeMux, guard Guard) {
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			guard(w, r, route.action, func(request *Request) {
				answer, err := route.answer(request)
				if err != nil {
					WriteError(w, err)
				} else if stream, ok := answer.(http.Handler); ok {
					stream.ServeHTTP(w, r)
				} else {
					writeJSON(w, http.StatusOK, answer)
				}
			})
		})
	}
}

// WriteError answers with an [Error], or else with status 500.
func WriteError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		refusal = errorf(http.StatusInternalServerError, "%v", err)
	}
	writeJSON(w, refusal.Status, refusal)
}

func writeJSON(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // a client that has left needs no answer
}

const maxRequestBody = 64 << 10

// decodeStrictly reads one JSON value that has no other fields than into's.
func decodeStrictly(from io.Reader, into any) error {
	decoder := json.NewDecoder(from)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if _, rest := decoder.Token(); err == nil && !errors.Is(rest, io.EOF) {
		return errors.New("data follows the object")
	}
	return err
}

func (r *Request) decode(into any) error {
	err := decodeStrictly(http.MaxBytesReader(nil, r.Body, maxRequestBody), into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		return invalid(mistyped.Field, "it cannot be a JSON %s", mistyped.Value)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errorf(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", maxRequestBody)
	}
	if err != nil {
		return errorf(http.StatusBadRequest, "the body must be one JSON object in UTF-8, without a byte order mark: %v", err)
	}
	return nil
}
