package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

const maxSchemes = 100

// schemeType is one of the protocol's five types of security scheme.
type schemeType struct {
	wrapper string   // the member that holds it in 1.0
	names   []string // its "type" in 0.3, then what real cards write instead
	shape   shape
}

// grants are the OAuth flows, in the order in which they are suggested.
var grants = []string{"clientCredentials", "authorizationCode", "deviceCode", "implicit", "password"}

func flowsShape() shape {
	flows := fields{}
	for _, grant := range grants {
		flows[grant] = object(fields{
			"authorizationUrl": text, "deviceAuthorizationUrl": text, "tokenUrl": text, "refreshUrl": text,
			"scopes": mapOf(text), "pkceRequired": flag,
		})
	}
	return object(flows)
}

var (
	apiKeyType = &schemeType{"apiKeySecurityScheme", []string{"apiKey"}, object(fields{"description": text, "location": text, "in": text, "name": text})}
	httpType   = &schemeType{"httpAuthSecurityScheme", []string{"http", "httpAuth"}, object(fields{"description": text, "scheme": text, "bearerFormat": text})}
	oauthType  = &schemeType{"oauth2SecurityScheme", []string{"oauth2"}, object(fields{"description": text, "flows": flowsShape(), "oauth2MetadataUrl": text})}
	openIDType = &schemeType{"openIdConnectSecurityScheme", []string{"openIdConnect"}, object(fields{"description": text, "openIdConnectUrl": text})}
	mtlsType   = &schemeType{"mtlsSecurityScheme", []string{"mutualTLS", "mtls"}, object(fields{"description": text})}

	schemeTypes = []*schemeType{apiKeyType, httpType, oauthType, openIDType, mtlsType}
)

// scheme is a security scheme in the 1.0 shape, with at most one OAuth flow.
type scheme struct {
	name    string
	of      *schemeType
	members jsonobj.Object
}

// flow returns an OAuth scheme's grant and its members.
func (s scheme) flow() (string, jsonobj.Object) {
	if flows := membersOf(s.members.Get("flows")); s.of == oauthType && len(flows) > 0 {
		return flows[0].Name, membersOf(flows[0].Value)
	}
	return "", nil
}

// convertSchemes returns securitySchemes in the 1.0 shape, without those that
// have none.
func (s *security) convertSchemes(declared jsonobj.Object, version wire.Version) (jsonobj.Value, error) {
	if len(declared) > maxSchemes {
		return nil, fmt.Errorf("securitySchemes has more than %d schemes", maxSchemes)
	}
	s.schemes, s.parts = map[string]scheme{}, map[string][]string{}
	for _, m := range declared {
		s.parts[m.Name] = []string{m.Name}
	}
	var converted jsonobj.Object
	for _, m := range declared {
		at := member("securitySchemes", m.Name)
		whole, err := readScheme(at, m, version, s.w)
		if err != nil {
			return nil, err
		}
		if whole.of == nil {
			continue
		}
		for _, part := range s.split(at, whole) {
			s.schemes[part.name], s.order = part, append(s.order, part.name)
			wrapped := jsonobj.Object{{Name: part.of.wrapper, Value: part.members.Bytes()}}
			converted = append(converted, jsonobj.Member{Name: part.name, Value: wrapped.Bytes()})
		}
	}
	return converted.Bytes(), nil
}

// readScheme reads either version's form. The scheme has no type if it cannot
// be mapped.
func readScheme(at string, declared jsonobj.Member, version wire.Version, w *warnings) (read scheme, err error) {
	forms := fields{"type": text}
	for _, t := range schemeTypes {
		forms[t.wrapper] = anything
	}
	outer, err := vital(object(forms)).conformObject(at, declared.Value, w)
	if err != nil {
		return read, err
	}
	read.name = declared.Name
	var body jsonobj.Value
	for _, t := range schemeTypes {
		if value := outer.Get(t.wrapper); value != nil {
			if body != nil {
				return read, fmt.Errorf("%s has more than one type", at)
			}
			read.of, body = t, value
		}
	}
	if body != nil {
		at = member(at, read.of.wrapper)
	} else {
		name := outer.Text("type")
		n := slices.IndexFunc(schemeTypes, func(t *schemeType) bool {
			return slices.ContainsFunc(t.names, func(known string) bool { return jsonobj.Fold(known) == jsonobj.Fold(name) })
		})
		if n < 0 {
			w.add("%s has the unknown type %.60q: it cannot be mapped, and is left out", at, name)
			return read, nil
		}
		read.of, body = schemeTypes[n], outer.With("type", nil).Bytes()
		if version == wire.V1 || name != read.of.names[0] {
			w.add("%s has the type %.60q, which is read as %s", at, name, read.of.wrapper)
		}
	}
	if read.members, err = vital(read.of.shape).conformObject(at, body, w); err == nil && read.of == apiKeyType {
		if location := cmp.Or(read.members.Text("location"), read.members.Text("in")); location != "" {
			read.members = read.members.With("in", nil).With("location", jsonobj.Quote(strings.ToLower(location)))
		}
	}
	return read, err
}

// split makes a scheme of each OAuth flow, since 1.0 allows only one.
func (s *security) split(at string, whole scheme) (parts []scheme) {
	if whole.of != oauthType {
		return []scheme{whole}
	}
	flows := membersOf(whole.members.Get("flows"))
	for _, flow := range flows {
		if !slices.Contains(grants, flow.Name) {
			s.w.add("%s has the unknown flow %.60q: it cannot be mapped, and is left out", at, flow.Name)
		}
	}
	var names []string
	for _, grant := range grants {
		if flows.Get(grant) == nil {
			continue
		}
		flow := membersOf(flows.Get(grant))
		if flow.Get("scopes") == nil && grant != "implicit" && grant != "password" { // required, but for these two
			flow = flow.With("scopes", jsonobj.Value("{}"))
		}
		name := whole.name + "_" + grant
		for s.parts[name] != nil {
			name += "_"
		}
		names = append(names, name)
		parts = append(parts, scheme{name, oauthType, whole.members.With("flows", jsonobj.Object{{Name: grant, Value: flow.Bytes()}}.Bytes())})
	}
	switch len(parts) {
	case 0:
		s.w.add("%s has no OAuth flow", at)
		whole.members = whole.members.With("flows", jsonobj.Value("{}"))
		return []scheme{whole}
	case 1:
		parts[0].name = whole.name
	default:
		s.w.add("%s has %d OAuth flows and 1.0 allows one, so it is split into %.80q; the agent's own card is not, and a2a-go 2 refuses to read it", at, len(parts), names)
		s.parts[whole.name] = names
		for _, name := range names {
			s.parts[name] = []string{name}
		}
	}
	return parts
}
