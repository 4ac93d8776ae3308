package caddya2a

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddya2a/caddy-a2a/internal/card"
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

func (s *Security) check() error {
	switch {
	case s.Type != "basic" && s.Type != "bearer" && s.Type != "oidc":
		return fmt.Errorf("card security %q: expected basic, bearer or oidc", s.Type)
	case (s.Type == "oidc") != (s.Issuer != ""):
		return errors.New("card security: oidc, and no other type, needs an issuer")
	case s.Issuer == "":
		return nil
	}
	u, err := url.Parse(s.Issuer)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(s.Issuer, "?#") {
		return errors.New("card security: the issuer must be an http or https URL without a user, query or fragment")
	}
	return nil
}

func (c Card) trustsURL() bool { return strings.Contains(c.Trust, "://") }

func (c Card) checkTrust() error {
	if c.trustsURL() {
		if u, err := url.Parse(c.Trust); err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
			return errors.New("card trust: expected a JWKS file, or an https URL without a user")
		}
	}
	if c.Security != nil {
		return c.Security.check()
	}
	return nil
}

// trustProvisioner holds the keys that a gateway's agents share.
type trustProvisioner struct {
	signer *card.Signer
	files  map[string]*cardcache.Keys
}

func (p *provisioner) loadSigningKeys() (err error) {
	if len(p.SigningKeys) == 0 {
		return nil
	}
	keys := make([]*card.SigningKey, len(p.SigningKeys))
	for i, path := range p.SigningKeys {
		if strings.Contains(path, "PRIVATE KEY") || strings.Contains(path, `"kty"`) {
			return errors.New("signing_key takes the name of a file, not the key itself")
		}
		raw, err := os.ReadFile(path)
		if err == nil {
			keys[i], err = card.ParseSigningKey(raw)
		}
		if err != nil {
			return fmt.Errorf("signing_key %s: %w", path, err)
		}
	}
	if p.trust.signer, err = card.NewSigner(keys, p.config.PublicURL+p.config.Prefix+"/_jwks"); err != nil {
		return fmt.Errorf("signing_key: %w", err)
	}
	p.config.JWKS = p.trust.signer.JWKS
	return nil
}

func (p *provisioner) addTrust(config *cardcache.Config, c *Card) (err error) {
	config.Rules.Signer, config.Rules.Security = p.trust.signer, card.Security(valueOf(c.Security))
	if c.trustsURL() {
		config.Trust = cardcache.KeysAt(c.Trust)
	} else if c.Trust != "" {
		config.Trust, err = p.trust.keysInFile(c.Trust)
	}
	return err
}

func (t *trustProvisioner) keysInFile(path string) (*cardcache.Keys, error) {
	if keys := t.files[path]; keys != nil {
		return keys, nil
	}
	keys, err := cardcache.KeysInFile(path)
	if err != nil {
		return nil, fmt.Errorf("card trust %s: %w", path, err)
	}
	if t.files == nil {
		t.files = map[string]*cardcache.Keys{}
	}
	t.files[path] = keys
	return keys, nil
}
