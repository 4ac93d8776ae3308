package handlers

import (
	"net/http"
	"slices"
	"strings"

	"github.com/caddya2a/caddy-a2a/internal/oidc"
	"github.com/caddya2a/caddy-a2a/internal/upstream"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// dashed is a header's name as CGI-style servers see it, which take X_A for X-A.
func dashed(name string) string {
	if strings.ContainsAny(name, "_.") {
		return http.CanonicalHeaderKey(strings.NewReplacer("_", "-", ".", "-").Replace(name))
	}
	return name
}

func isGatewayHeader(name string) bool {
	return strings.HasPrefix(name, "X-A2a-") && name != "X-A2a-Extensions"
}

// stripForged removes the gateway's own headers, and Connection, which would
// let a client remove any header that is set later.
func stripForged(header http.Header) {
	for name := range header {
		if name == "Connection" || name == "Upgrade" || isGatewayHeader(dashed(name)) {
			delete(header, name)
		}
	}
}

// IsReservedHeader reports whether only the gateway may set a request header.
func IsReservedHeader(name string) bool {
	name = dashed(http.CanonicalHeaderKey(name))
	switch name {
	case "Host", "Connection", "Upgrade", "Trailer", "Transfer-Encoding", "Expect", "Range", wire.VersionHeader,
		"Accept-Encoding", "Grpc-Encoding", "Grpc-Accept-Encoding",
		"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url":
		return true
	}
	return isGatewayHeader(name) || strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "If-")
}

// forwardedHeader returns the client's headers that the agent may see.
func (x *exchange) forwardedHeader(from http.Header) http.Header {
	mode := x.agent.Credentials.Mode
	header := make(http.Header, len(from))
	for name, values := range from {
		isCredential := name == "Authorization" || name == "Cookie" || name == "Proxy-Authorization"
		if !IsReservedHeader(name) && (!isCredential || mode == CredentialsPassthrough) {
			header[name] = values
		}
	}
	if token := oidc.BearerToken(from); token != "" && mode == CredentialsBearer {
		header["Authorization"] = from["Authorization"][:1]
	}
	if x.call.Op.Sends() { // the send must outlive its client's deadline
		delete(header, "Grpc-Timeout")
	}
	return header
}

// checkedHeaders are those that nobody can change after the checks.
func (x *exchange) checkedHeaders(call *wire.Call, mediaType string) []upstream.Header {
	values := []string{x.agent.Name, string(call.Op), x.record.Principal, string(call.Version), "identity", mediaType}
	headers := []upstream.Header{
		{Name: "X-A2a-Agent"}, {Name: "X-A2a-Method"}, {Name: "X-A2a-Principal"},
		{Name: wire.VersionHeader}, {Name: "Accept-Encoding"}, {Name: "Content-Type"}, {Name: "Content-Encoding"},
	}
	for i, value := range values {
		if value != "" {
			headers[i].Values = values[i : i+1 : i+1]
		}
	}
	return headers
}

// isTrailer reports whether the proxy put key into a reply's header after the body.
func isTrailer(header http.Header, key string) bool {
	return strings.HasPrefix(key, http.TrailerPrefix) || slices.ContainsFunc(header["Trailer"], func(announced string) bool {
		return slices.Contains(strings.Split(announced, ", "), key)
	})
}

// copyReplyHeader passes on the agent's headers, except those that would show
// its address or act on the origin that all agents share.
func (x *exchange) copyReplyHeader(to, from http.Header) {
	for name, values := range from {
		switch {
		case name == "Location" || name == "Content-Location" || name == "Link" || name == "Refresh" || name == "Alt-Svc" || name == "Trailer":
		case name == "Clear-Site-Data" || name == "Strict-Transport-Security" || strings.HasPrefix(name, "Access-Control-"):
		case isTrailer(from, name):
		case name == "Set-Cookie" && x.agent.Credentials.Mode != CredentialsPassthrough:
		case to[name] == nil || name == "Content-Type" || name == "Server":
			to[name] = values
		default:
			to[name] = append(to[name], values...)
		}
	}
	// A shared cache would hand one caller's task to another.
	to["Cache-Control"] = []string{"no-store"}
	if wire.IsEventStream(from.Get("Content-Type")) {
		to["Cache-Control"], to["X-Accel-Buffering"] = []string{"no-cache, no-store"}, []string{"no"}
	}
	// Whatever type it declares: a browser may read that differently, and run an
	// agent's script on the origin that other agents and the console share.
	to["Content-Security-Policy"], to["X-Content-Type-Options"] = []string{"sandbox"}, []string{"nosniff"}
}
