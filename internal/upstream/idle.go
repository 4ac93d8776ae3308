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
}

// hold keeps the connections until release.
func (c *idleCloser) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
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
	if standard, ok := c.transport.(*reverseproxy.HTTPTransport); ok && c.retired && c.requests == 0 {
		standard.Transport.CloseIdleConnections()
	}
}
