package caddya2a

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddya2a/caddy-a2a/internal/inspect"
	"github.com/caddya2a/caddy-a2a/internal/outbound"
	"github.com/caddya2a/caddy-a2a/internal/syntax"
)

// FetchCard says what the management API's fetch-card may reach.
type FetchCard struct {
	// Addresses, CIDR ranges and host names ("*." for all below one) to allow
	// besides public addresses.
	Allow []string `json:"allow,omitempty"`

	// The deadline for one whole search, DNS included. Default: 10s.
	Timeout caddy.Duration `json:"timeout,omitempty"`
}

func (f *FetchCard) parse(d *caddyfile.Dispenser) error {
	at := d.Token()
	if _, err := syntax.Args(d, 0, 0, "{ … }"); err != nil {
		return err
	}
	if err := syntax.Block(d, []string{"allow"}, func(name string) error {
		switch name {
		case "allow":
			return syntax.List(d, "<cidr|host>...", &f.Allow)
		case "timeout":
			return syntax.Duration(d, &f.Timeout)
		}
		return syntax.Unknown(d, "fetch_card")
	}); err != nil {
		return err
	}
	_, err := f.settings()
	return syntax.ErrorAt(at, err)
}

func (f FetchCard) settings() (inspect.Options, error) {
	allowed, err := outbound.NewPolicy(f.Allow)
	if f.Timeout < 0 {
		err = errors.New("timeout must be positive")
	}
	if err != nil {
		return inspect.Options{}, fmt.Errorf("fetch_card: %w", err)
	}
	return inspect.Options{Allowed: allowed, Timeout: cmp.Or(time.Duration(f.Timeout), inspect.DefaultTimeout)}, nil
}
