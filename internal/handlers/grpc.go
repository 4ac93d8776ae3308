package handlers

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// serveGRPC finds the agent by the tenant, since a gRPC address has no path.
// That is the one part of a body that is read before authentication.
func (g *Gateway) serveGRPC(w http.ResponseWriter, r *http.Request, path string) {
	call, err := wire.RouteGRPC(wire.NewHead(r), path)
	var start []byte
	var tenant string
	if err == nil {
		start = peekFrame(r.Body)
		tenant, err = call.PeekTenant(start)
	}
	if err != nil {
		g.newExchange(r, nil, call).refuseUnread(w, r, badRequest(err))
		return
	}
	agent := g.byName[tenant]
	if tenant == "" {
		agent = g.defaultAgent
	}
	if agent == nil {
		g.newExchange(r, nil, call).refuseUnread(w, r, refuse(reasonUnknownAgent, wire.StatusErrorf(http.StatusNotFound,
			`unknown agent: the tenant must be "<namespace>/<name>", as the agent's card gives it, within the first %d bytes of the request`, wire.TenantPeekSize)))
		return
	}
	x := g.newExchange(r, agent, call)
	x.peeked, x.body, x.bodySize = tenant, io.MultiReader(bytes.NewReader(start), r.Body), wire.FrameSize(start)
	x.serve(w, r)
}

// peekFrame returns the start of the first frame: less, if the body ends or
// fails, which the parser then reports.
func peekFrame(body io.Reader) []byte {
	header := make([]byte, wire.FrameHeaderSize)
	if _, err := io.ReadFull(body, header); err != nil {
		return nil
	}
	start := make([]byte, min(wire.FrameSize(header), wire.TenantPeekSize))
	n, _ := io.ReadFull(body, start[copy(start, header):])
	return start[:len(header)+n]
}

// matchGRPC confirms the tenant, and swaps it for the agent's own.
func (x *exchange) matchGRPC(routes []card.Route) *refusal {
	if x.call.Tenant != x.peeked {
		return badRequest(wire.InvalidParams.Errorf("the tenant must be within the first %d bytes of the request", wire.TenantPeekSize))
	}
	i := slices.IndexFunc(routes, func(r card.Route) bool { return r.Binding == wire.GRPC })
	if i < 0 {
		return refuse(reasonNoInterface, wire.UnsupportedOperation.Errorf("the agent has no gRPC interface at this gateway"))
	}
	x.route = card.Route{Interface: routes[i].Interface}
	if err := x.call.SetTenant(x.route.Tenant); err != nil {
		return badRequest(wire.ParseError.Errorf("%v", err))
	}
	return nil
}
