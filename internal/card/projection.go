package card

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
)

// A projection reduces a card to the fields of the schema, and notes what that loses.
type projection struct {
	// dropsEmpty removes "", [], {} and null at any depth, as the SDKs do.
	dropsEmpty bool
	soleScheme string
	gaps
}

// soleScheme returns the name of the card's security scheme, if there is just
// one and the card asks for no scope of it.
func soleScheme(tree object) string {
	schemes, _ := tree["securitySchemes"].(object)
	if len(schemes) != 1 || withoutEmpty(tree["securityRequirements"]) != nil {
		return ""
	}
	return slices.Collect(maps.Keys(schemes))[0]
}

// namesSoleScheme reports whether requirements say only "use the one scheme".
// The SDKs sign no requirement without scopes, but this one leaves no choice.
func (p *projection) namesSoleScheme(requirements any) bool {
	for _, scopes := range []string{`{}`, `{"list":[]}`} {
		want := fmt.Sprintf(`[{"schemes":{%s:%s}}]`, jsonobj.Quote(p.soleScheme), scopes)
		if text, err := canonical(requirements); p.soleScheme != "" && err == nil && string(text) == want {
			return true
		}
	}
	return false
}

func (p *projection) lose(path string) {
	p.steering = append(p.steering, strings.TrimPrefix(path, "."))
}

// value returns nil for what the payload leaves out.
func (p *projection) value(value any, s *shape, path string, steers bool) any {
	switch v := value.(type) {
	case string:
		if s.kind == textKind {
			return p.unlessEmpty(v, v == "")
		}
	case bool:
		if s.kind == flagKind {
			return v
		}
	case []any:
		if s.kind == listKind {
			list := []any{}
			for i, element := range v {
				if kept := p.entry(element, s.element, path+"["+strconv.Itoa(i)+"]", steers); kept != nil {
					list = append(list, kept)
				}
			}
			return p.unlessEmpty(list, len(list) == 0)
		}
	case object:
		switch s.kind {
		case freeKind:
			if p.dropsEmpty {
				p.skipEmpty(v, strings.TrimPrefix(path, "."))
				return withoutEmpty(v)
			}
			return v
		case messageKind:
			kept := p.message(v, s, path, steers)
			return p.unlessEmpty(kept, len(kept) == 0)
		case mapKind:
			entries := object{}
			for name, element := range v {
				if kept := p.entry(element, s.element, fmt.Sprintf("%s.%.60s", path, name), steers); kept != nil {
					entries[name] = kept
				}
			}
			return p.unlessEmpty(entries, len(entries) == 0)
		default:
		}
	}
	// Each SDK reads a value of the wrong type in its own way.
	if value != nil {
		p.lose(path)
	}
	return asJavaScriptReads(value, s.kind)
}

// entry is value for something whose mere presence has a meaning.
func (p *projection) entry(value any, s *shape, path string, steers bool) any {
	kept := p.value(value, s, path, steers)
	if kept == nil && steers {
		p.lose(path)
	}
	return kept
}

func (p *projection) unlessEmpty(value any, empty bool) any {
	if empty && p.dropsEmpty {
		return nil
	}
	return value
}

func (p *projection) message(members object, s *shape, path string, steers bool) object {
	kept, read := object{}, map[string]bool{}
	chosen := false
	for _, f := range s.fields {
		name, fieldSteers := f.name, steers || f.traits&steering != 0
		if _, present := members[name]; !present {
			name = jsonobj.SnakeCase(name)
		}
		value, present := members[name]
		if !present || chosen && s.oneOf {
			continue
		}
		if read[name] = true; value == nil {
			continue
		}
		chosen = true
		if name != f.name && fieldSteers { // Go clients do not read this spelling
			p.lose(path + "." + name)
		}
		switch {
		case f.shape == requirementsShape && p.namesSoleScheme(value):
			continue
		case f.shape.kind == messageKind:
			value = p.entry(value, f.shape, path+"."+name, fieldSteers)
		default:
			value = p.value(value, f.shape, path+"."+name, fieldSteers)
		}
		if value != nil && (f.traits&(required|optional) != 0 || !isDefault(value, f.shape.kind)) {
			kept[f.name] = value
		}
	}
	for name := range members {
		if !read[name] {
			p.skip(members, s, fmt.Sprintf("%s.%.60s", path, name), name, steers)
		}
	}
	return kept
}

// skip notes a member that the schema does not have.
func (p *projection) skip(parent object, s *shape, path, name string, steers bool) {
	folded := jsonobj.Fold(name)
	isTwin := slices.ContainsFunc(s.fields, func(f field) bool { return jsonobj.Fold(f.name) == folded })
	if steers || isTwin || slices.ContainsFunc(legacySteering, func(legacy string) bool { return jsonobj.Fold(legacy) == folded }) {
		p.lose(path)
	} else {
		p.unknown = append(p.unknown, unknownMember{strings.TrimPrefix(path, "."), name, parent})
	}
}

// skipEmpty notes the members of a free-form value whose names go unsigned
// because their values are empty.
func (p *projection) skipEmpty(value any, path string) {
	elements, _ := value.([]any)
	for _, element := range elements {
		p.skipEmpty(element, path)
	}
	members, _ := value.(object)
	for name, member := range members {
		if withoutEmpty(member) == nil {
			p.unknown = append(p.unknown, unknownMember{fmt.Sprintf("%s.%.60s", path, name), name, members})
		} else {
			p.skipEmpty(member, path)
		}
	}
}

func isDefault(value any, k kind) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case object:
		return len(v) == 0 && k == mapKind
	}
	return value == "" || value == false
}

// asJavaScriptReads converts the slips that real cards have, such as a number
// for a version, so that the JavaScript verifier accepts our signature on them.
func asJavaScriptReads(value any, k kind) any {
	number, isNumber := value.(float64)
	flag, isFlag := value.(bool)
	switch {
	case k == flagKind && value != nil:
		return value != "" && (!isNumber || number != 0)
	case k == textKind && isNumber:
		return strconv.FormatFloat(number, 'f', -1, 64)
	case k == textKind && isFlag:
		return strconv.FormatBool(flag)
	}
	return nil
}

// withoutEmpty removes "", [], {} and null, and whatever that leaves empty.
func withoutEmpty(value any) any {
	switch v := value.(type) {
	case []any:
		var list []any
		for _, element := range v {
			if kept := withoutEmpty(element); kept != nil {
				list = append(list, kept)
			}
		}
		if len(list) > 0 {
			return list
		}
	case object:
		members := object{}
		for name, member := range v {
			if kept := withoutEmpty(member); kept != nil {
				members[name] = kept
			}
		}
		if len(members) > 0 {
			return members
		}
	default:
		if value != "" {
			return value
		}
	}
	return nil
}
