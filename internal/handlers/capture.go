package handlers

import (
	"net/http"

	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// captured is a reply that the gateway has kept to itself.
type captured struct {
	*tap
	// payload is set unless agentFailed, in which case finish passes the error on.
	payload []byte
}

// capture sends a call and keeps the whole reply. The caller closes the result.
func (x *exchange) capture(w http.ResponseWriter, r *http.Request, call *wire.Call, replica string) (captured, *refusal) {
	c := captured{tap: x.newTap(w, call)}
	c.capturing, c.limit = true, min(c.limit, x.memory.share)
	c.held.memory.impatient = x.memory.held > 0
	if replica != "" {
		c.trip.Prefer = replica
	}
	if why := c.roundTrip(r); why != nil {
		return c, why
	}
	if why := c.fault(); why != nil {
		return c, why
	}
	if c.agentFailed() {
		return c, nil
	}
	reply, why := c.held.bytes(r.Context())
	if why != nil {
		return c, why
	}
	payload, ok, err := call.Result(reply)
	if err != nil {
		return c, badReply("it is not a whole reply to " + string(call.Op))
	}
	c.payload, c.failedInBody = payload, !ok
	return c, nil
}

// forwardEdited sends the call, and answers with the payload that edit makes of
// the reply, under the agent's headers. An error of the agent's passes as it is.
func (x *exchange) forwardEdited(w http.ResponseWriter, r *http.Request, edit func(captured) ([]byte, *refusal)) *refusal {
	reply, why := x.capture(w, r, x.call, "")
	defer reply.close()
	if why != nil {
		return why
	}
	if reply.agentFailed() {
		return reply.finish()
	}
	payload, why := edit(reply)
	if why != nil {
		return why
	}
	x.copyReplyHeader(w.Header(), reply.header)
	x.call.WriteResult(w, payload)
	x.succeeded()
	return nil
}
