package caddya2a

import (
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddya2a/caddy-a2a/internal/syntax"
)

// parseConsole reads the directive:
//
//	a2a_admin [<matcher>] {
//		prefix <path>
//		authenticate { <directives> }
//		principal <value>... [trusted]
//		policy { <directives> }
//		allow <principal> <permission>...
//	}
func parseConsole(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	c := new(Console)
	h.Next()
	start := h.Token()
	if _, err := syntax.Args(h.Dispenser, 0, 0, "{ … }"); err != nil {
		return nil, err
	}
	if err := syntax.Block(h.Dispenser, []string{"policy", "allow"}, func(name string) error {
		at := h.Token()
		if err := c.parseSetting(h, name); err != nil {
			return err
		}
		return syntax.ErrorAt(at, c.check(c.Authenticate, c.Policy))
	}); err != nil {
		return nil, err
	}
	if len(c.Authenticate) == 0 {
		return nil, syntax.ErrorAt(start, errOpenConsole)
	}
	return c, nil
}

func (c *Console) parseSetting(h httpcaddyfile.Helper, name string) (err error) {
	switch name {
	case "prefix":
		err = syntax.Text(h.Dispenser, "<path>", &c.Prefix)
	case "authenticate":
		c.Authenticate, err = syntax.Authenticate(h)
	case "principal":
		c.Principal = new(Principal)
		c.Principal.Values, c.Principal.Trusted, err = syntax.Principal(h.Dispenser)
	case "policy":
		err = syntax.AppendRoutes(h, &c.Policy)
	case "allow":
		var args []string
		if args, err = syntax.Args(h.Dispenser, 2, syntax.Many, "<principal> <permission>..."); err == nil {
			c.Allow = append(c.Allow, Grant{Principal: args[0], Permissions: args[1:]})
		}
	default:
		err = syntax.Unknown(h.Dispenser, "a2a_admin")
	}
	return err
}
