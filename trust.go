package caddya2a

import (
	"errors"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddya2a/caddy-a2a/internal/cardcache"
	"github.com/caddya2a/caddy-a2a/internal/syntax"
)

// Security is the gateway's authentication, as an edited card describes it.
type Security struct {
	// "basic", "bearer" or "oidc".
	Type string `json:"type,omitempty"`

	// The issuer's URL, for "oidc".
	Issuer string `json:"issuer,omitempty"`
}

func (s *Security) parse(d *caddyfile.Dispenser) error {
	args, err := syntax.Args(d, 1, 2, "basic | bearer | oidc <issuer>")
	if err == nil {
		s.Type, s.Issuer = args[0], append(args, "")[1]
	}
	return err
}

var errNoTrust = errors.New("this build has no trust, security or signing_key")

func (c Card) checkTrust() error {
	if c.Trust != "" || c.Security != nil {
		return errNoTrust
	}
	return nil
}

// trustProvisioner holds the keys that a gateway's agents share.
type trustProvisioner struct{}

func (p *provisioner) loadSigningKeys() error {
	if len(p.SigningKeys) > 0 {
		return errNoTrust
	}
	return nil
}

func (p *provisioner) addTrust(_ *cardcache.Config, c *Card) error { return c.checkTrust() }
