// Package upstream reaches an agent through Caddy's reverse_proxy.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// ErrBroken means that a reply stopped part of the way.
var ErrBroken = errors.New("the reply broke off")

// Proxy is one agent's reverse_proxy.
type Proxy struct {
	// calls is a copy of the provisioned handler, which itself only runs the
	// health checks. The two share their upstreams' state and connections.
	calls reverseproxy.Handler
	cards cardUpstreams
}

// Load provisions a reverse_proxy handler from its JSON config.
func Load(ctx caddy.Context, config json.RawMessage) (*Proxy, error) {
	module, err := ctx.LoadModuleByID("http.handlers.reverse_proxy", config)
	if err != nil {
		return nil, err
	}
	provisioned := module.(*reverseproxy.Handler)
	p := &Proxy{calls: *provisioned}
	p.cards.watched = provisioned.Upstreams
	p.calls.Transport = wrapTransport(provisioned)
	balancing := *provisioned.LoadBalancing
	balancing.SelectionPolicy = affinity{balancing.SelectionPolicy}
	p.calls.LoadBalancing = &balancing
	return p, nil
}

// Replicated reports whether calls can go to more than one address.
func (p *Proxy) Replicated() bool {
	return len(p.calls.Upstreams) > 1 || p.calls.DynamicUpstreams != nil
}

// Trip is one request to an agent.
type Trip struct {
	// Checked headers are set last, after the operator's header_up. A nil
	// value removes the header.
	Checked []Header
	// Secrets are set like Checked, but out of the sight of Caddy's debug log.
	Secrets []Header
	// Prefer is the replica to use unless it is gone.
	Prefer string
	// Replica is set to the one that was chosen.
	Replica string
	// BeforeSend, if set, runs each time that Replica has been chosen.
	BeforeSend func()

	avoid string // a replica that could not be dialled
}

// Header is a header with a canonical name.
type Header struct {
	Name   string
	Values []string
}

type tripKey struct{}

func tripOf(r *http.Request) *Trip { return r.Context().Value(tripKey{}).(*Trip) }

// WithTrip returns the context for a request that goes to [Proxy.Serve].
func WithTrip(ctx context.Context, trip *Trip) context.Context {
	return context.WithValue(ctx, tripKey{}, trip)
}

// Serve sends r to the agent and copies the reply to w.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request) error {
	err := serve(&p.calls, w, r)
	// Without health checks, a failed dial is the only sign that a replica is
	// gone. Nothing was sent, so trying another is safe.
	if trip := tripOf(r); err != nil && trip.Prefer != "" && trip.avoid == "" && p.Replicated() && isDialError(err) {
		trip.avoid = trip.Replica
		err = serve(&p.calls, w, r)
	}
	return err
}

func isDialError(err error) bool {
	_, ok := errors.AsType[reverseproxy.DialError](err)
	return ok
}

var nothingNext = caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })

func serve(handler *reverseproxy.Handler, w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			err = ErrBroken
		default:
			panic(cause)
		}
	}()
	return handler.ServeHTTP(w, r, nothingNext)
}

// affinity sends a call to the replica that holds its task or context, and
// leaves the rest to the configured policy.
type affinity struct{ configured reverseproxy.Selector }

func (a affinity) Select(pool reverseproxy.UpstreamPool, r *http.Request, w http.ResponseWriter) *reverseproxy.Upstream {
	trip := tripOf(r)
	if trip.Prefer != "" && trip.Replica == trip.Prefer {
		trip.avoid = trip.Prefer // the proxy is retrying
	}
	chosen := a.choose(pool, trip, r, w)
	if chosen != nil {
		if trip.Replica = chosen.Dial; trip.BeforeSend != nil {
			trip.BeforeSend()
		}
	}
	return chosen
}

func (a affinity) choose(pool reverseproxy.UpstreamPool, trip *Trip, r *http.Request, w http.ResponseWriter) *reverseproxy.Upstream {
	if trip.Prefer == "" || len(pool) == 1 {
		return a.configured.Select(pool, r, w)
	}
	others := make(reverseproxy.UpstreamPool, 0, len(pool))
	for _, candidate := range pool {
		switch {
		case candidate.Dial == trip.avoid:
		case candidate.Dial != trip.Prefer || !candidate.Healthy():
			others = append(others, candidate)
		case candidate.Full():
			return nil // busy is not gone, and no other replica has the task
		default:
			return candidate
		}
	}
	return a.configured.Select(others, r, w)
}

// transport has the last word on a request's headers.
type transport struct {
	inner    http.RoundTripper
	keepHost bool // the operator's header_up sets it
}

// httpTransport keeps the optional interfaces of Caddy's own transport.
type httpTransport struct {
	*reverseproxy.HTTPTransport
	outer transport
}

func (t httpTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.outer.RoundTrip(r)
}

func wrapTransport(handler *reverseproxy.Handler) http.RoundTripper {
	wrapped := transport{inner: handler.Transport}
	if handler.Headers != nil && handler.Headers.Request != nil {
		ops := handler.Headers.Request
		wrapped.keepHost = hasHost(ops.Set) || hasHost(ops.Add) || hasHost(ops.Replace)
	}
	if standard, ok := handler.Transport.(*reverseproxy.HTTPTransport); ok {
		return httpTransport{standard, wrapped}
	}
	return wrapped
}

func hasHost[V any](ops map[string]V) bool {
	for name := range ops {
		if strings.EqualFold(name, "Host") {
			return true
		}
	}
	return false
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	trip := tripOf(r)
	if dial, ok := reverseproxy.GetDialInfo(r.Context()); ok && !t.keepHost {
		r.Host = t.host(dial)
	}
	setHeaders(r.Header, trip.Checked)
	if len(trip.Secrets) > 0 {
		r = r.Clone(r.Context())
		setHeaders(r.Header, trip.Secrets)
	}
	return t.inner.RoundTrip(r)
}

func (t transport) host(dial reverseproxy.DialInfo) string {
	if strings.HasPrefix(dial.Network, "unix") {
		return "localhost"
	}
	if tls, ok := t.inner.(reverseproxy.TLSTransport); ok && tls.TLSEnabled() {
		return strings.TrimSuffix(dial.Address, ":443")
	}
	return strings.TrimSuffix(dial.Address, ":80")
}

func setHeaders(header http.Header, values []Header) {
	for _, h := range values {
		if h.Values == nil {
			delete(header, h.Name)
		} else {
			header[h.Name] = h.Values
		}
	}
}
