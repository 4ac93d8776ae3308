package caddya2a

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/caddya2a/caddy-a2a/internal/admin"
	"github.com/caddya2a/caddy-a2a/internal/handlers"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// This file reads the operator's routes for slips that would silently switch a
// deny rule off.

var (
	// nearPlaceholder matches the gateway's placeholders and their likely slips.
	nearPlaceholder = regexp.MustCompile(`(?i)\{((?:https?\.(?:request\.)?)?a2a[._][^{}"\s]*|http\.a2a)\}`)
	// bareVariable matches a vars matcher that lacks the braces.
	bareVariable = regexp.MustCompile(`"(http\.a2a\.\w+)":\[`)
	// comparison matches, in JSON, a placeholder and what a CEL expression or a
	// vars matcher compares it with.
	comparison = regexp.MustCompile(`\{http\.a2a\.(\w+)\}(?:\s*[=!]=\s*(\\?["'][^"']*["'])|(?:\s+in\s*|":)(\[[^\]]*\]))`)
	// wrongType matches CEL that takes streaming for text, or version for a number.
	wrongType  = regexp.MustCompile(`\{http\.a2a\.(?:streaming\}\s*[=!]=\s*\\?["']|version\}\s*[=!]=\s*\d)`)
	quotedName = regexp.MustCompile(`["']([^"'\\]+)\\?["']`)
)

// fixedValues are all that these placeholders can be.
var fixedValues = map[string][]string{
	"action":  admin.Actions(),
	"binding": {string(wire.JSONRPC), string(wire.REST), string(wire.GRPC)},
	"version": {string(wire.V1), string(wire.V03)},
}

func (s *Settings) checkRules() error {
	return errors.Join(
		checkRules("authenticate", routesText(s.Authenticate), handlers.Placeholders(true)),
		checkRules("policy", routesText(s.Policy), handlers.Placeholders(false)))
}

func checkRules(block, text string, known []string) error {
	for _, match := range nearPlaceholder.FindAllStringSubmatch(text, -1) {
		if name, ok := strings.CutPrefix(match[1], handlers.PlaceholderPrefix); !ok || !slices.Contains(known, name) {
			return fmt.Errorf("%s has no placeholder %s: it has {%s…} with %s", block, match[0], handlers.PlaceholderPrefix, strings.Join(known, ", "))
		}
	}
	if match := bareVariable.FindStringSubmatch(text); match != nil {
		return fmt.Errorf("%s: %s is a placeholder, and needs its braces", block, match[1])
	}
	if wrongType.MatchString(text) {
		return fmt.Errorf(`%s: compare {http.a2a.streaming} with true or false, and {http.a2a.version} with text such as "1.0"`, block)
	}
	for placeholder, values := range comparedWith(text) {
		for _, value := range values {
			if choices := fixedValues[placeholder]; choices != nil && !slices.Contains(choices, value) {
				return fmt.Errorf("%s: {http.a2a.%s} is never %q: it is one of %v", block, placeholder, value, choices)
			}
			if op, core := wire.OperationNamed(value); placeholder == "method" && core && string(op) != value {
				return fmt.Errorf("%s: {http.a2a.method} is never %q: it is %s on every version and binding", block, value, op)
			}
		}
	}
	return nil
}

// comparedWith returns, by placeholder, the texts that routes compare it with.
func comparedWith(text string) map[string][]string {
	values := map[string][]string{}
	for _, test := range comparison.FindAllStringSubmatch(text, -1) {
		for _, value := range quotedName.FindAllStringSubmatch(test[2]+test[3], -1) {
			values[test[1]] = append(values[test[1]], value[1])
		}
	}
	return values
}
