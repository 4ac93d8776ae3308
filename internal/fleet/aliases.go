package fleet

import (
	"slices"
	"strings"
	"sync"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/ledger"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// destination is where calls go. A gRPC one has no path.
type destination struct{ address, path string }

// aliases finds two names whose calls go to one destination, with separate
// records that the operator did not ask for. Unlike [Places], it knows what the
// cards say, and so only knows it once the config runs.
type aliases struct {
	mu           sync.RWMutex
	destinations map[*Agent][]destination
	// These hold the agents with a scope of their own, and those without.
	chosen, defaulted map[destination][]*Agent
}

func newAliases() *aliases {
	return &aliases{destinations: map[*Agent][]destination{}, chosen: map[destination][]*Agent{}, defaulted: map[destination][]*Agent{}}
}

func (a *Agent) destinations(routes []card.Route) (all []destination) {
	for _, route := range routes {
		addresses, path := a.Upstreams, strings.TrimRight(route.UpstreamPath, "/")+"/"
		if route.Binding == wire.GRPC {
			addresses, path = a.GRPCUpstreams, ""
		}
		for _, address := range addresses {
			if to := (destination{address, path}); !slices.Contains(all, to) {
				all = append(all, to)
			}
		}
	}
	return all
}

// presume returns where calls go, or went, by the settings and by what the
// previous config knew. It stands in while an agent is disabled or has no card,
// since its contexts are still at the upstream, and still have owners.
func (a *Agent) presume(basePath string, endpoints []card.Endpoint, previous *Agent) []destination {
	routes := []card.Route{{UpstreamPath: basePath}}
	for _, e := range endpoints {
		routes = append(routes, card.Route{Interface: wire.Interface{Binding: e.Binding}, UpstreamPath: e.Path})
	}
	all := a.destinations(routes)
	if previous == nil {
		return all
	}
	previous.aliases.mu.RLock()
	defer previous.aliases.mu.RUnlock()
	for _, to := range previous.aliases.destinations[previous] {
		if slices.Contains(a.Upstreams, to.address) && !slices.Contains(all, to) {
			all = append(all, to)
		}
	}
	return all
}

// route notes where an agent's calls go, and reports whether that is news.
func (x *aliases) route(agent *Agent, routes []card.Route) (changed bool) {
	now, index := agent.destinations(routes), x.defaulted
	if len(routes) == 0 {
		now = agent.presumed
	}
	if agent.ownScope {
		index = x.chosen
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if slices.Equal(now, x.destinations[agent]) {
		return false
	}
	for _, to := range x.destinations[agent] {
		if index[to] = slices.DeleteFunc(index[to], func(other *Agent) bool { return other == agent }); len(index[to]) == 0 {
			delete(index, to)
		}
	}
	for _, to := range now {
		index[to] = append(index[to], agent)
	}
	x.destinations[agent] = now
	return true
}

// Alias returns an agent that may be this one under another name, or nil. A
// context that is unknown under this name may be somebody's under that one.
func (a *Agent) Alias() *Agent {
	x := a.aliases
	x.mu.RLock()
	defer x.mu.RUnlock()
	separate := func(other *Agent) bool { return other.Ownership.Scope != a.Ownership.Scope }
	for _, to := range x.destinations[a] {
		if i := slices.IndexFunc(x.defaulted[to], separate); i >= 0 {
			return x.defaulted[to][i]
		}
		if !a.ownScope {
			if i := slices.IndexFunc(x.chosen[to], separate); i >= 0 {
				return x.chosen[to][i]
			}
		}
	}
	return nil
}

// aliasWarning is empty unless the agent has an [Agent.Alias], and either keeps records.
func (a *Agent) aliasWarning() string {
	other := a.Alias()
	if other == nil || a.Ownership.Mode == ledger.Off && other.Ownership.Mode == ledger.Off {
		return ""
	}
	effect := "under `ownership enforce` both refuse context ids that clients invent"
	for strict, lax := range map[*Agent]*Agent{a: other, other: a} {
		if strict.Ownership.Mode == ledger.Enforce && lax.Ownership.Mode != ledger.Enforce && lax.Withdrawn == nil {
			effect = "any caller can reach the tasks of " + strict.Name + " until " + lax.Name + " enforces ownership too"
		}
	}
	return "calls to " + a.Name + " and " + other.Name + " go to the same upstream path, so " + effect + ": " + scopeRemedy
}
