// Package door runs an `authenticate` block and finds out who is calling.
package door

import (
	"errors"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Anonymous is the principal that anonymous callers share. No expression can
// produce it, because a leading parenthesis is escaped.
const Anonymous = "(anonymous)"

// DefaultPrincipal is what Caddy's own authentication sets.
const DefaultPrincipal = "{http.auth.user.id}"

// ErrNoPrincipal means that authentication let a request through without
// saying who sent it.
var ErrNoPrincipal = errors.New("no principal")

// Door admits requests.
type Door struct {
	authenticate caddyhttp.RouteList
	principal    []string
	headers      []string // the request headers that principal names
	// Vouched are the request headers that authenticate sets. A caller who skips
	// it must not bring them.
	Vouched []string
}

// New returns a door for provisioned routes, of which there may be none.
func New(authenticate caddyhttp.RouteList, principal []string) *Door {
	d := &Door{authenticate: authenticate, principal: principal}
	for _, name := range placeholders(principal) {
		if header, ok := strings.CutPrefix(name, headerPlaceholder); ok && d.Authenticates() {
			d.headers = append(d.headers, header)
		}
	}
	return d
}

// Authenticates reports whether the door has an `authenticate` block.
func (d *Door) Authenticates() bool { return len(d.authenticate) > 0 }

// Routes returns the `authenticate` block.
func (d *Door) Routes() caddyhttp.RouteList { return d.authenticate }

// Admit authenticates r and calls then with the principal. If a directive
// denies r, it has answered or its error is returned. With anonymous, a request
// without credentials skips authentication.
func (d *Door) Admit(w http.ResponseWriter, r *http.Request, anonymous bool, then func(http.ResponseWriter, *http.Request, string) error) error {
	for _, header := range d.headers {
		r.Header.Del(header)
	}
	anonymous = anonymous && (!d.Authenticates() || r.Header["Authorization"] == nil)
	identify := caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		principal, ok := d.evaluate(r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer))
		if !ok {
			if principal = Anonymous; !anonymous {
				return ErrNoPrincipal
			}
		}
		return then(w, r, principal)
	})
	if anonymous {
		for _, header := range d.Vouched {
			r.Header.Del(header)
		}
		return identify(w, r)
	}
	return d.authenticate.Compile(identify).ServeHTTP(w, r)
}

// Explain says, for the client and the log, why there was no principal.
func (d *Door) Explain() string {
	if d.Authenticates() {
		return "authentication did not identify the caller: a placeholder in the gateway's `principal` is unset or empty, or the principal is longer than 4096 bytes"
	}
	return "the caller is not identified, and the gateway has no `authenticate` block to do it: its operator must add one, authenticate in the site, set `principal`, or allow `anonymous`"
}

func (d *Door) evaluate(repl *caddy.Replacer) (string, bool) {
	values := make([]string, len(d.principal))
	for i, expression := range d.principal {
		value, err := repl.ReplaceOrErr(expression, true, true)
		if err != nil || value == "" {
			return "", false
		}
		values[i] = value
	}
	principal := joinPrincipal(values...)
	return principal, len(principal) <= maxPrincipal
}
