package caddya2a

import (
	"context"
	"errors"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// Exchange is an RFC 8693 token service.
type Exchange struct{}

var errNoExchange = errors.New("this build has no token exchange")

func (*Exchange) parse(d *caddyfile.Dispenser) error { return d.WrapErr(errNoExchange) }

func (*Exchange) check() error { return errNoExchange }

func (*Exchange) exchanger(string) (func(context.Context, string) (string, error), error) {
	return nil, errNoExchange
}
