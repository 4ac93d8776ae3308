package upstream

import (
	"net/http"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// idleCloser closes a transport's connections once its config and its last
// request have both ended. Caddy does not clean up a default transport, so each
// reload would leave them open until their idle timeout.
type idleCloser struct {
	transport http.RoundTripper

	mu       sync.Mutex
	requests int
	retired  bool
	called   bool // there was a call since the last search for the card
}

// hold keeps the connections until release.
func (c *idleCloser) hold(forCall bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	c.called = c.called || forCall
}

func (c *idleCloser) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests--
	c.closeIfDue()
}

func (c *idleCloser) retire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired = true
	c.closeIfDue()
}

func (c *idleCloser) closeIfDue() {
	if c.retired && c.requests == 0 {
		c.close()
	}
}

func (c *idleCloser) close() {
	if standard, ok := c.transport.(*reverseproxy.HTTPTransport); ok {
		standard.Transport.CloseIdleConnections()
	}
}

// EndCardSearch closes the connections of an agent that nobody calls. Card
// fetches alone would keep one open to each of thousands of agents.
func (p *Proxy) EndCardSearch() {
	c := &p.idle
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.called && c.requests == 0 {
		c.close()
	}
	c.called = false
}
