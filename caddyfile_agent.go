package caddya2a

import (
	"encoding/json"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddya2a/caddy-a2a/internal/syntax"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// agent reads one agent:
//
//	agent <namespace>/<name> [<url>] {
//		reverse_proxy <upstreams>... { … }
//		base_path <path>
//		endpoint jsonrpc|rest <path> [<version>]
//		endpoint grpc <upstreams>... { <reverse_proxy options> }
//		extra_methods <name>...
//		default
//		unlisted
//		disabled
//		<shared settings>
//	}
func (p *parser) agent() error {
	args, err := syntax.Args(p.Dispenser, 1, 2, "<namespace>/<name> [<url>]")
	if err != nil {
		return err
	}
	namespaceName, name, ok := strings.Cut(args[0], "/")
	if !ok || strings.Contains(args[0], "://") {
		return p.Err("an agent's name must be <namespace>/<name>, such as team/weather")
	}
	namespace, err := p.namespaceCalled(namespaceName)
	if err != nil {
		return err
	}
	if first, twice := p.definedAt[args[0]]; twice {
		return p.Errf("agent %s is defined twice, first at %s:%d", args[0], first.File, first.Line)
	}
	agent := new(Agent)
	if len(args) == 2 {
		agent.Upstream = args[1]
	}
	namespace.Agents[name], p.definedAt[args[0]] = agent, p.Token()
	return syntax.Block(p.Dispenser, []string{"endpoint", "extra_methods", "policy"}, func(name string) error { return p.agentSetting(agent, name) })
}

func (p *parser) agentSetting(agent *Agent, name string) (err error) {
	d := p.Dispenser
	switch name {
	case "reverse_proxy":
		agent.ReverseProxyRaw, err = p.reverseProxy()
		return err
	case "base_path":
		return syntax.Text(d, "<path>", &agent.BasePath)
	case "endpoint":
		return p.endpoint(agent)
	case "extra_methods":
		if err := syntax.List(d, "<name>...", &agent.ExtraMethods); err != nil {
			return err
		}
		return syntax.ErrorAt(p.Token(), checkExtraMethods(agent.ExtraMethods))
	case "default":
		return syntax.Flag(d, &agent.Default)
	case "unlisted":
		return syntax.Flag(d, &agent.Unlisted)
	case "disabled":
		return syntax.Flag(d, &agent.Disabled)
	}
	return p.sharedSetting(&agent.Settings, "agent")
}

// reverseProxy reads the rest of the line and its block as Caddy's own
// directive does.
func (p *parser) reverseProxy() (json.RawMessage, error) {
	at := p.Token()
	segment := p.NextSegment()
	if len(segment) > 1 && strings.ContainsAny(segment[1].Text[:min(1, len(segment[1].Text))], "@/*") {
		return nil, p.Err("an agent's reverse_proxy takes no matcher: every call to the agent goes through it")
	}
	proxy := new(reverseproxy.Handler)
	if err := proxy.UnmarshalCaddyfile(caddyfile.NewDispenser(segment)); err != nil {
		return nil, err
	}
	if err := proxy.FinalizeUnmarshalCaddyfile(p.Helper); err != nil {
		return nil, err
	}
	config, err := json.Marshal(proxy)
	if err == nil {
		_, err = inspectProxy(config)
	}
	return config, syntax.ErrorAt(at, err)
}

func (p *parser) endpoint(agent *Agent) (err error) {
	const usage = "expected `endpoint jsonrpc|rest <path> [<version>]` or `endpoint grpc <upstreams>...`"
	at := p.Token()
	if !p.NextArg() {
		return p.Err(usage)
	}
	endpoint := Endpoint{Binding: p.Val()}
	if wire.Binding(endpoint.Binding) == wire.GRPC {
		endpoint.ReverseProxyRaw, err = p.reverseProxy()
	} else if !p.Args(&endpoint.Path) || p.Args(&endpoint.Version) && p.NextArg() {
		err = p.Err(usage)
	}
	if err != nil {
		return err
	}
	agent.Endpoints = append(agent.Endpoints, endpoint)
	return syntax.ErrorAt(at, new(backend).addEndpoint(endpoint))
}
