package caddya2a

import (
	"errors"
	"fmt"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddya2a/caddy-a2a/internal/oidc"
	"github.com/caddya2a/caddy-a2a/internal/secret"
	"github.com/caddya2a/caddy-a2a/internal/syntax"
)

// Exchange is an RFC 8693 token service, which trades a caller's bearer token
// for one that is good for one agent only.
type Exchange struct {
	// The service's token endpoint. Required.
	TokenURL string `json:"token_url,omitempty"`

	// The gateway's client id there, which may hold {env.*} and {file.*}. Required.
	ClientID string `json:"client_id,omitempty"`

	// Its secret, likewise. Default: none, as for a public client.
	ClientSecret string `json:"client_secret,omitempty"`

	// The audience to ask for. It may hold {http.a2a.agent} and
	// {http.a2a.namespace}. Default: the service's choice.
	Audience string `json:"audience,omitempty"`

	// The scopes to ask for, with the same placeholders. Default: the service's choice.
	Scopes []string `json:"scopes,omitempty"`
}

// parse reads the block of `credentials exchange`:
//
//	token_url <url>
//	client_id <id>
//	client_secret <secret>
//	audience <audience>
//	scope <scope>...
func (e *Exchange) parse(d *caddyfile.Dispenser) error {
	return syntax.Block(d, []string{"scope"}, func(name string) error {
		switch name {
		case "token_url":
			return syntax.Text(d, "<url>", &e.TokenURL)
		case "client_id":
			return syntax.Text(d, "<id>", &e.ClientID)
		case "client_secret":
			return syntax.Text(d, "<secret>", &e.ClientSecret)
		case "audience":
			return syntax.Text(d, "<audience>", &e.Audience)
		case "scope":
			return syntax.List(d, "<scope>...", &e.Scopes)
		}
		return syntax.Unknown(d, "credentials exchange")
	})
}

func (e *Exchange) check() error {
	if e.TokenURL == "" || e.ClientID == "" {
		return errors.New("credentials exchange needs a token_url and a client_id")
	}
	if asked := e.forAgent("namespace/name"); strings.Contains(asked.Audience+asked.Scope, "{") {
		return errors.New("credentials exchange: audience and scope have no other placeholders than {http.a2a.agent} and {http.a2a.namespace}")
	}
	return oidc.CheckURL("token_url", e.TokenURL)
}

func (e *Exchange) forAgent(agent string) *oidc.Exchanger {
	namespace, _, _ := strings.Cut(agent, "/")
	fill := strings.NewReplacer("{http.a2a.agent}", agent, "{http.a2a.namespace}", namespace).Replace
	return &oidc.Exchanger{
		Agent: agent, TokenURL: e.TokenURL, ClientID: secret.Template(e.ClientID), ClientSecret: secret.Template(e.ClientSecret),
		Audience: fill(e.Audience), Scope: fill(strings.Join(e.Scopes, " ")),
	}
}

func (p *provisioner) exchanger(agent string, e *Exchange) (*oidc.Exchanger, error) {
	exchanger := e.forAgent(agent)
	for name, value := range map[string]secret.Template{"client_id": exchanger.ClientID, "client_secret": exchanger.ClientSecret} {
		if _, err := value.Resolve(); err != nil {
			return nil, fmt.Errorf("credentials exchange: %s: %w", name, err)
		}
	}
	if oidc.IsExposed(e.TokenURL) {
		p.warn(agent, "`credentials exchange` has a token_url without TLS, so the network can read callers' tokens and the client secret")
	}
	return exchanger, nil
}
