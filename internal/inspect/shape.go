package inspect

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
)

// shape is the type that the protocol gives a value.
type shape struct {
	kind jsontext.Kind // 't' stands for both booleans, and 0 for any value
	// fields are an object's known members; others pass as they are.
	fields map[string]shape
	// each is the shape of an array's elements, or of all members of a map.
	each *shape
	// vital is set if the value, or any inside it, says where a client goes or
	// how it authenticates. A wrong type there is an error, since leaving it out
	// would be a guess.
	vital bool
	// needed is like vital for the value's own type only.
	needed bool
}

type fields = map[string]shape

var (
	anything = shape{}
	text     = shape{kind: '"'}
	flag     = shape{kind: 't'}
	texts    = listOf(text)
)

func object(known fields) shape { return shape{kind: '{', fields: known} }
func listOf(each shape) shape   { return shape{kind: '[', each: &each} }
func mapOf(each shape) shape    { return shape{kind: '{', each: &each} }
func vital(s shape) shape       { s.vital = true; return s }
func needed(s shape) shape      { s.needed = true; return s }

// requirementsShape leaves the entries' members to readRequirement, since they
// come in two forms.
var requirementsShape = vital(listOf(object(nil)))

// cardShape has the fields of 1.0 and of 0.3, which real cards mix.
var cardShape = object(fields{
	"name": text, "description": text, "version": text, "documentationUrl": text, "iconUrl": text,
	"provider":          object(fields{"organization": text, "url": text}),
	"defaultInputModes": texts, "defaultOutputModes": texts,
	"protocolVersion": text, "url": vital(text), "preferredTransport": vital(text),
	"additionalInterfaces": vital(listOf(object(fields{"url": text, "transport": text, "protocolBinding": text}))),
	"supportedInterfaces": vital(listOf(object(fields{
		"url": text, "protocolBinding": text, "transport": text, "protocolVersion": text, "tenant": text,
	}))),
	"supportsAuthenticatedExtendedCard": flag,
	"capabilities": needed(object(fields{
		"streaming": flag, "pushNotifications": flag, "extendedAgentCard": flag, "stateTransitionHistory": flag,
		"extensions": listOf(object(fields{"uri": text, "description": text, "required": flag, "params": object(nil)})),
	})),
	"securitySchemes": vital(mapOf(object(nil))), "security": requirementsShape, "securityRequirements": requirementsShape,
	"skills": needed(listOf(needed(object(fields{
		"id": text, "name": text, "description": text, "tags": texts, "examples": texts, "inputModes": texts, "outputModes": texts,
		"security": requirementsShape, "securityRequirements": requirementsShape,
	})))),
	"signatures":     listOf(object(fields{"protected": text, "signature": text, "header": object(nil)})),
	"authentication": anything,
})

var kindNames = map[jsontext.Kind]string{
	'"': "a string", '0': "a number", 't': "a boolean", 'f': "a boolean", 'n': "null", '[': "an array", '{': "an object",
}

// conform returns value with its known members spelt as the protocol does, and
// of the right types. The result is nil for a value that is left out.
func (s shape) conform(at string, value jsonobj.Value, w *warnings) (jsonobj.Value, error) {
	switch kind := value.Kind(); {
	case s.kind == 0 || s.kind == 't' && kind == 'f':
		return value, nil
	case kind != s.kind:
		return s.mismatch(at, kind, w)
	case kind == '[':
		return s.conformElements(at, value, w)
	case s.each != nil:
		return s.conformMap(at, value, w)
	case s.fields != nil:
		return s.conformFields(at, value, w)
	}
	return value, nil
}

// conformObject is conform for an object that cannot be left out.
func (s shape) conformObject(at string, value jsonobj.Value, w *warnings) (jsonobj.Object, error) {
	value, err := needed(s).conform(at, value, w)
	return membersOf(value), err
}

func (s shape) mismatch(at string, kind jsontext.Kind, w *warnings) (jsonobj.Value, error) {
	const problem = "%s is %s where %s belongs"
	switch {
	case s.kind == 't':
		w.add(problem+", and counts as false", at, kindNames[kind], kindNames[s.kind])
		return jsonobj.Value("false"), nil
	case s.vital || s.needed:
		return nil, fmt.Errorf(problem, at, kindNames[kind], kindNames[s.kind])
	}
	w.add(problem+", and is left out", at, kindNames[kind], kindNames[s.kind])
	return nil, nil
}

// inside returns the shape of a value within s.
func (s shape) inside(inner shape) shape {
	inner.vital = inner.vital || s.vital
	return inner
}

func (s shape) conformElements(at string, value jsonobj.Value, w *warnings) (jsonobj.Value, error) {
	var kept []jsonobj.Value
	for n, element := range elementsOf(value) {
		element, err := s.inside(*s.each).conform(index(at, n), element, w)
		if err != nil {
			return nil, err
		}
		if element != nil {
			kept = append(kept, element)
		}
	}
	return jsonobj.Array(kept), nil
}

// conformMap matches names exactly, since the card's author chose them. Every
// map of a card is vital.
func (s shape) conformMap(at string, value jsonobj.Value, w *warnings) (jsonobj.Value, error) {
	members, seen := membersOf(value), map[string]bool{}
	for n, m := range members {
		if seen[m.Name] {
			return nil, fmt.Errorf("%s is given twice", member(at, m.Name))
		}
		seen[m.Name] = true
		var err error
		if members[n].Value, err = vital(*s.each).conform(member(at, m.Name), m.Value, w); err != nil {
			return nil, err
		}
	}
	return members.Bytes(), nil
}

func (s shape) conformFields(at string, value jsonobj.Value, w *warnings) (jsonobj.Value, error) {
	var kept jsonobj.Object
	seen := map[string]jsonobj.Value{}
	for _, m := range membersOf(value) {
		name, known := s.spelling(m.Name)
		first, twice := seen[name]
		switch field := s.inside(s.fields[name]); {
		case !known:
			kept = append(kept, m)
		case m.Value.Kind() == 'n' || twice && bytes.Equal(first, m.Value):
		case twice && field.vital:
			return nil, fmt.Errorf("%s is given twice", member(at, name))
		case twice:
			w.add("%s is given twice, and clients differ on which counts", member(at, name))
		default:
			if seen[name] = m.Value; name != m.Name {
				w.add("%s is spelt %.60q, which some clients ignore", member(at, name), m.Name)
			}
			value, err := field.conform(member(at, name), m.Value, w)
			if err != nil {
				return nil, err
			}
			if value != nil {
				kept = append(kept, jsonobj.Member{Name: name, Value: value})
			}
		}
	}
	return kept.Bytes(), nil
}

// spelling returns the known field that some client would take name for.
func (s shape) spelling(name string) (string, bool) {
	if _, known := s.fields[name]; known {
		return name, true
	}
	folded := jsonobj.Fold(name)
	for field := range s.fields {
		if jsonobj.Fold(field) == folded {
			return field, true
		}
	}
	return "", false
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,60}$`)

// member and index name a place in the card.
func member(at, name string) string {
	switch {
	case !plainName.MatchString(name):
		return fmt.Sprintf("%s[%.60q]", at, name)
	case at == "":
		return name
	}
	return at + "." + name
}

func index(at string, n int) string { return fmt.Sprintf("%s[%d]", at, n) }

// membersOf and elementsOf split a value whose type has been checked. An absent
// one is empty.
func membersOf(value jsonobj.Value) jsonobj.Object {
	members, _ := jsonobj.Parse(value)
	return members
}

func elementsOf(value jsonobj.Value) []jsonobj.Value {
	elements, _ := jsonobj.Elements(value)
	return elements
}
