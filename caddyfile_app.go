package caddya2a

import (
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/caddya2a/caddy-a2a/internal/syntax"
)

// parseApp reads the global option:
//
//	a2a {
//		store file [<path>] | redis <url>
//		retention <duration>
//		context_retention <duration>
//		fetch_card {
//			allow <cidr|host>...
//			timeout <duration>
//		}
//	}
func parseApp(d *caddyfile.Dispenser, existing any) (any, error) {
	d.Next()
	if existing != nil {
		return nil, d.Err("the a2a global option is set twice")
	}
	if _, err := syntax.Args(d, 0, 0, "{ … }"); err != nil {
		return nil, err
	}
	app := new(App)
	err := syntax.Block(d, nil, func(name string) error {
		switch name {
		case "store":
			if !d.NextArg() {
				return d.Err("expected `store file [<path>]` or `store redis <url>`")
			}
			module := d.Val()
			backend, err := caddyfile.UnmarshalModule(d, "a2a.stores."+module)
			if err == nil {
				app.StoreRaw = caddyconfig.JSONModuleObject(backend, "module", module, nil)
			}
			return err
		case "retention":
			return syntax.Duration(d, &app.Retention)
		case "context_retention":
			return syntax.Duration(d, &app.ContextRetention)
		case "fetch_card":
			app.FetchCard = new(FetchCard)
			return app.FetchCard.parse(d)
		}
		return syntax.Unknown(d, "the a2a global option")
	})
	return httpcaddyfile.App{Name: "a2a", Value: caddyconfig.JSON(app, nil)}, err
}
