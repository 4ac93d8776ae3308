// Package handlers is the gateway's HTTP surface: discovery, the path of a
// call, the reply tap, task lists and the push relay.
package handlers

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/door"
	"github.com/caddya2a/caddy-a2a/internal/fleet"
	"github.com/caddya2a/caddy-a2a/internal/ledger"
	"github.com/caddya2a/caddy-a2a/internal/oidc"
	"github.com/caddya2a/caddy-a2a/internal/outbound"
	"github.com/caddya2a/caddy-a2a/internal/upstream"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// Config is a gateway's settings, checked and with defaults filled in.
type Config struct {
	// PublicURL is an origin. Prefix is empty or a path without a final slash.
	PublicURL, Prefix string
	// Private puts cards and the catalog behind authentication.
	Private bool
	// Door is the gateway's own, for requests that are not about one agent.
	Door       *door.Door
	Protection oidc.Protection

	MaxBody, MaxReply, MaxBuffered int64
	MaxStreams                     int
	Heartbeat                      time.Duration
	Webhooks                       Webhooks
	// JWKS holds the public signing keys, if there are any.
	JWKS []byte

	// Agents has none that is withdrawn.
	Agents []*Agent
	Fleet  *fleet.Fleet
	Log    *zap.Logger
}

// Webhooks says where push notifications may go, and how.
type Webhooks struct {
	Off, Relay bool
	Allowed    outbound.Policy
}

// Agent is an agent with all that a call to it needs.
type Agent struct {
	*fleet.Agent
	Door       *door.Door
	Protection oidc.Protection
	Anonymous  bool
	// Policy is the gateway's, the namespace's and the agent's, in that order.
	Policy       caddyhttp.RouteList
	Credentials  Credentials
	ExtraMethods []string
	// GRPC is nil unless the agent has a gRPC endpoint.
	Proxy, GRPC *upstream.Proxy
}

// Gateway serves one a2a handler's requests.
type Gateway struct {
	Config
	records      *ledger.Ledger
	byName       map[string]*Agent
	defaultAgent *Agent
	frontsGRPC   bool
	quotas       *quotas
	catalog      catalogCache
	relay        relay
	// noPrincipalLogged keeps that warning to one per config.
	noPrincipalLogged atomic.Bool
}

// New returns the gateway for a config.
func New(config Config) *Gateway {
	g := &Gateway{Config: config, records: config.Fleet.Ledger, byName: make(map[string]*Agent, len(config.Agents))}
	for _, agent := range config.Agents {
		g.byName[agent.Name] = agent
		g.frontsGRPC = g.frontsGRPC || agent.GRPC != nil
		if agent.Default {
			g.defaultAgent = agent
		}
	}
	g.quotas = quotasOf(config.PublicURL + config.Prefix)
	g.relay = newRelay(g)
	return g
}

// Close releases the gateway's idle connections. Its calls may go on.
func (g *Gateway) Close() { g.relay.close() }

// Serve answers r if it is the gateway's, and otherwise leaves it untouched.
func (g *Gateway) Serve(w http.ResponseWriter, r *http.Request) (served bool) {
	path := r.URL.EscapedPath()
	below, underPrefix := strings.CutPrefix(path, g.Prefix)
	underPrefix = underPrefix && (below == "" || below[0] == '/')
	if underPrefix {
		if agent, rest := g.findAgent(below); agent != nil {
			g.serveAgent(w, r, agent, rest)
			return true
		}
	}
	switch {
	case path == catalogPath && isDiscovery(r):
		g.serveCatalog(w, r)
	case g.defaultAgent != nil && isCardPath(path) && isDiscovery(r):
		g.serveCard(w, r, g.defaultAgent)
	case g.frontsGRPC && strings.HasPrefix(path, wire.GRPCPrefix):
		g.serveGRPC(w, r, path)
	case g.serveMetadata(w, r, path):
	case !underPrefix:
		return false
	case below == "/_ready" && isRead(r):
		g.serveReady(w, r)
	case below == "/_jwks" && isDiscovery(r):
		g.serveJWKS(w, r)
	case strings.HasPrefix(below, callbackPath):
		g.relay.serveCallback(w, r, below[len(callbackPath):])
	case g.Prefix == "": // the rest of the site is not ours to refuse
		return false
	default:
		g.serveUnknownAgent(w, r, below)
	}
	return true
}

// findAgent splits "/namespace/name/rest".
func (g *Gateway) findAgent(path string) (agent *Agent, rest string) {
	end, slashes := len(path), 0
	for i := range len(path) {
		if path[i] == '/' {
			if slashes++; slashes == 3 {
				end = i
				break
			}
		}
	}
	if slashes < 2 {
		return nil, ""
	}
	return g.byName[path[1:end]], path[end:]
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func isDiscovery(r *http.Request) bool { return isRead(r) || r.Method == http.MethodOptions }

func isCardPath(path string) bool {
	return path == card.WellKnownPath || path == card.LegacyWellKnownPath
}

func (g *Gateway) serveAgent(w http.ResponseWriter, r *http.Request, agent *Agent, rest string) {
	switch atBase := rest == "" || rest == "/"; {
	case isRead(r) && atBase || isDiscovery(r) && isCardPath(rest):
		g.serveCard(w, r, agent)
		return
	case r.Method == http.MethodOptions:
		servePreflight(w, r, "GET, HEAD, POST, DELETE")
		return
	}
	head := wire.NewHead(r)
	call, mount := routeCall(head, r.Method, rest, agent.Cards.Snapshot().Routes)
	if call != nil {
		x := g.newExchange(r, agent, call)
		x.mount = mount
		x.serve(w, r)
		return
	}
	g.newExchange(r, agent, wire.NewCall(wire.REST, head)).refuseUnread(w, r, refuse(reasonUnknownPath, wire.StatusErrorf(http.StatusNotFound,
		"no such operation: expected a JSON-RPC POST to %[1]s, a REST route such as POST %[1]s/message:send, or GET %[1]s%[2]s", agent.Base, card.WellKnownPath)))
}

// routeCall finds the binding that a path below an agent's URL belongs to, and
// the path at which that interface is mounted. The agent's own URL is a mount
// for both bindings, whatever else a verbatim card advertises.
func routeCall(head wire.Head, verb, path string, routes []card.Route) (*wire.Call, string) {
	if mount := strings.TrimSuffix(path, "/"); verb == http.MethodPost &&
		(mount == "" || slices.ContainsFunc(routes, func(r card.Route) bool { return r.Binding == wire.JSONRPC && r.Mount == mount })) {
		return wire.NewCall(wire.JSONRPC, head), mount
	}
	var mounts, tenants []string
	for _, route := range routes {
		if route.Binding == wire.REST && route.Mount != "" {
			mounts = append(mounts, route.Mount)
		}
		if route.Binding == wire.REST && route.Tenant != "" {
			tenants = append(tenants, route.Tenant)
		}
	}
	slices.SortFunc(mounts, func(a, b string) int { return len(b) - len(a) })
	for _, mount := range append(mounts, "") {
		if rest, ok := strings.CutPrefix(path, mount); ok {
			if call := wire.RouteREST(head, rest, tenants); call != nil {
				return call, mount
			}
		}
	}
	return nil, ""
}

func (g *Gateway) serveUnknownAgent(w http.ResponseWriter, r *http.Request, below string) {
	binding := wire.REST
	if r.Method == http.MethodPost && strings.Count(strings.Trim(below, "/"), "/") == 1 {
		binding = wire.JSONRPC
	}
	g.newExchange(r, nil, wire.NewCall(binding, wire.NewHead(r))).refuseUnread(w, r, refuse(reasonUnknownAgent, wire.StatusErrorf(http.StatusNotFound,
		"unknown agent: expected %s%s/<namespace>/<name>, as listed at %[1]s%[3]s", g.PublicURL, g.Prefix, catalogPath)))
}

func (g *Gateway) serveReady(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := g.Fleet.Ready(r.Context()); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write([]byte("ready\n")) // a client that has left needs no answer
}
