package caddya2a

import (
	"net/http"

	"github.com/caddya2a/caddy-a2a/internal/handlers"
	"github.com/caddya2a/caddy-a2a/internal/syntax"
)

// sharedSetting reads one of the settings that can stand in any block:
//
//	authenticate { <directives> } | off
//	principal <value>... [trusted]
//	anonymous [off]
//	policy { <directives> }
//	credentials none | bearer | passthrough | static <header> <value> | exchange { … }
//	ownership [enforce|observe|off] {
//		scope <name>
//		client_contexts claim|deny
//	}
//	card {
//		path <path and query> | file <file>
//		header <name> <value>
//		refresh <interval>
//		verbatim [off]
//		drop_signature [off]
//		trust <jwks file or https url>
//		security basic | bearer | oidc <issuer>
//	}
func (p *parser) sharedSetting(s *Settings, block string) (err error) {
	at := p.Token()
	switch p.Val() {
	case "authenticate":
		s.Authenticate, err = syntax.Authenticate(p.Helper)
	case "principal":
		s.Principal = new(Principal)
		s.Principal.Values, s.Principal.Trusted, err = syntax.Principal(p.Dispenser)
	case "anonymous":
		err = syntax.Switch(p.Dispenser, &s.Anonymous)
	case "policy":
		err = syntax.AppendRoutes(p.Helper, &s.Policy)
	case "credentials":
		s.Credentials, err = p.credentials()
	case "ownership":
		s.Ownership, err = p.ownership()
	case "card":
		s.Card, err = p.card()
	default:
		err = syntax.Unknown(p.Dispenser, block)
	}
	if err != nil {
		return err
	}
	return errorAt(at, s.check(block == "agent"))
}

func (p *parser) credentials() (*Credentials, error) {
	const usage = "none | bearer | passthrough | static <header> <value> | exchange { … }"
	args, err := syntax.Args(p.Dispenser, 1, 3, usage)
	if err != nil {
		return nil, err
	}
	switch static := handlers.CredentialsMode(args[0]) == handlers.CredentialsStatic; {
	case static && len(args) == 3:
		return &Credentials{Mode: args[0], Header: args[1], Value: args[2]}, nil
	case handlers.CredentialsMode(args[0]) == handlers.CredentialsExchange && len(args) == 1:
		credentials := &Credentials{Mode: args[0], Exchange: new(Exchange)}
		return credentials, credentials.Exchange.parse(p.Dispenser)
	case !static && len(args) == 1:
		return &Credentials{Mode: args[0]}, nil
	}
	return nil, p.Errf("expected `credentials %s`", usage)
}

func (p *parser) ownership() (*Ownership, error) {
	d, ownership := p.Dispenser, new(Ownership)
	args, err := syntax.Args(d, 0, 1, "[enforce|observe|off] { … }")
	if err != nil {
		return nil, err
	}
	if len(args) == 1 {
		ownership.Mode = args[0]
	}
	return ownership, syntax.Block(d, nil, func(name string) error {
		switch name {
		case "scope":
			return syntax.Text(d, "<name>", &ownership.Scope)
		case "client_contexts":
			return syntax.Text(d, "claim|deny", &ownership.ClientContexts)
		}
		return syntax.Unknown(d, "ownership")
	})
}

func (p *parser) card() (*Card, error) {
	d, card := p.Dispenser, &Card{Headers: map[string]string{}}
	if _, err := syntax.Args(d, 0, 0, "{ … }"); err != nil {
		return nil, err
	}
	return card, syntax.Block(d, []string{"header"}, func(name string) error {
		switch name {
		case "path":
			return syntax.Text(d, "<path and query>", &card.Path)
		case "file":
			return syntax.Text(d, "<file>", &card.File)
		case "header":
			args, err := syntax.Args(d, 2, 2, "<name> <value>")
			if err != nil {
				return err
			}
			if _, twice := card.Headers[http.CanonicalHeaderKey(args[0])]; twice {
				return d.Err("this card header is set twice")
			}
			card.Headers[http.CanonicalHeaderKey(args[0])] = args[1]
			return nil
		case "refresh":
			return syntax.Duration(d, &card.Refresh)
		case "verbatim":
			return syntax.Switch(d, &card.Verbatim)
		case "drop_signature":
			return syntax.Switch(d, &card.DropSignature)
		case "trust":
			return syntax.Text(d, "<jwks file or https url>", &card.Trust)
		case "security":
			card.Security = new(Security)
			return card.Security.parse(d)
		}
		return syntax.Unknown(d, "card")
	})
}
