package handlers

import (
	"errors"
	"net/http"

	"github.com/caddya2a/caddy-a2a/internal/oidc"
	"github.com/caddya2a/caddy-a2a/internal/secret"
	"github.com/caddya2a/caddy-a2a/internal/upstream"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// CredentialsMode says what an agent gets besides X-A2A-Principal.
type CredentialsMode string

// The modes of credentials.
const (
	CredentialsNone        CredentialsMode = "none"
	CredentialsBearer      CredentialsMode = "bearer"
	CredentialsPassthrough CredentialsMode = "passthrough"
	CredentialsStatic      CredentialsMode = "static"
	CredentialsExchange    CredentialsMode = "exchange"
)

// Credentials is an agent's `credentials` setting.
type Credentials struct {
	Mode CredentialsMode
	// Header and Value are for CredentialsStatic.
	Header string
	Value  secret.Template
	// Exchange trades the caller's bearer token for one for this agent.
	Exchange *oidc.Exchanger
}

// secretHeaders returns the credential that the gateway lends or obtains.
func (x *exchange) secretHeaders(r *http.Request) ([]upstream.Header, *refusal) {
	switch credentials := x.agent.Credentials; credentials.Mode {
	case CredentialsStatic:
		value, err := credentials.Value.Resolve()
		if err != nil {
			return nil, refuse(reasonCredentials, wire.StatusErrorf(http.StatusServiceUnavailable, "the gateway cannot read its credential for this agent")).because(err)
		}
		return []upstream.Header{{Name: credentials.Header, Values: []string{value}}}, nil
	case CredentialsExchange:
		callerToken := oidc.BearerToken(r.Header)
		if callerToken == "" {
			why := refuse(reasonCredentials, wire.StatusErrorf(http.StatusUnauthorized, "this agent needs a bearer token, which the gateway exchanges"))
			why.header = http.Header{"Www-Authenticate": {`Bearer realm="a2a"`}}
			return nil, why
		}
		token, err := credentials.Exchange.Token(r.Context(), callerToken)
		if errors.Is(err, oidc.ErrExchangeDenied) {
			return nil, refuse(reasonCredentials, wire.StatusErrorf(http.StatusForbidden, "the token exchange for this agent was denied")).because(err)
		}
		if err != nil {
			return nil, refuse(reasonCredentials, wire.StatusErrorf(http.StatusServiceUnavailable, "the token exchange for this agent failed")).because(err)
		}
		return []upstream.Header{{Name: "Authorization", Values: []string{"Bearer " + token}}}, nil
	default:
		return nil, nil
	}
}
