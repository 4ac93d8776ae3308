package caddya2a

import "encoding/json"

// Agent is one agent behind the gateway.
type Agent struct {
	// The agent's URL: http, https or h2c, with an optional base path. It is
	// shorthand for reverse_proxy and base_path.
	Upstream string `json:"upstream,omitempty"`

	// The config of a reverse_proxy handler, for balancing, health checks, TLS
	// and headers. It may not rewrite the request.
	ReverseProxyRaw json.RawMessage `json:"reverse_proxy,omitempty"`

	// The path at the upstream that stands for the agent's URL at the gateway.
	// The card is looked for below it.
	BasePath string `json:"base_path,omitempty"`

	// Where each binding is at the upstream. Default: where the card says.
	Endpoints []Endpoint `json:"endpoints,omitempty"`

	// JSON-RPC methods of extensions to forward. Ids in them are not checked.
	ExtraMethods []string `json:"extra_methods,omitempty"`

	// Serve this agent's card at the site's root too, and send it gRPC calls
	// that have no tenant.
	Default bool `json:"default,omitempty"`

	// Serve the agent, but leave it out of the catalog.
	Unlisted bool `json:"unlisted,omitempty"`

	// Withdraw the agent, and end its open streams. Its records are kept.
	Disabled bool `json:"disabled,omitempty"`

	Settings
}

// Endpoint says where one binding is at the upstream.
type Endpoint struct {
	// "jsonrpc", "rest" or "grpc".
	Binding string `json:"binding,omitempty"`

	// The whole path at the upstream, for jsonrpc and rest.
	Path string `json:"path,omitempty"`

	// "1.0" or "0.3". Default: every version.
	Version string `json:"version,omitempty"`

	// For grpc, the config of a reverse_proxy handler. Its default transport is h2c.
	ReverseProxyRaw json.RawMessage `json:"reverse_proxy,omitempty"`
}
