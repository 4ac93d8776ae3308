package caddya2a

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddya2a/caddy-a2a/internal/handlers"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// This file reads the operator's routes for slips that would silently switch a
// deny rule off.

var (
	// nearPlaceholder matches the gateway's placeholders and their likely slips.
	nearPlaceholder = regexp.MustCompile(`(?i)\{((?:https?\.(?:request\.)?)?a2a[._][^{}"\s]*|http\.a2a)\}`)
	// methodTest matches, in JSON, what a CEL expression or a vars matcher
	// compares the method with.
	methodTest = regexp.MustCompile(`\{http\.a2a\.method\}(?:\s*[=!]=\s*(\\?["'][^"']*["'])|(?:\s+in\s*|":)(\[[^\]]*\]))`)
	quotedName = regexp.MustCompile(`["']([^"'\\]+)\\?["']`)
)

func routesText(routes caddyhttp.RouteList) string {
	if len(routes) == 0 {
		return ""
	}
	text, _ := json.Marshal(routes) // they were decoded from JSON, or adapted to it
	return string(text)
}

// checkPlaceholders refuses a placeholder that would be empty in these routes.
func checkPlaceholders(block string, routes caddyhttp.RouteList, known []string) error {
	for _, match := range nearPlaceholder.FindAllStringSubmatch(routesText(routes), -1) {
		if name, ok := strings.CutPrefix(match[1], handlers.PlaceholderPrefix); !ok || !slices.Contains(known, name) {
			return fmt.Errorf("%s has no placeholder %s: it has {%s…} with %s", block, match[0], handlers.PlaceholderPrefix, strings.Join(known, ", "))
		}
	}
	return nil
}

// comparedMethods returns the names that routes compare {http.a2a.method} with.
func comparedMethods(routes caddyhttp.RouteList) (names []string) {
	for _, test := range methodTest.FindAllStringSubmatch(routesText(routes), -1) {
		for _, name := range quotedName.FindAllStringSubmatch(test[1]+test[2], -1) {
			names = append(names, name[1])
		}
	}
	return names
}

// checkMethodNames refuses another spelling of a core method, such as its 0.3 name.
func checkMethodNames(policy caddyhttp.RouteList) error {
	for _, name := range comparedMethods(policy) {
		if op, core := wire.OperationNamed(name); core && string(op) != name {
			return fmt.Errorf("policy: {http.a2a.method} is never %q: it is %s on every version and binding", name, op)
		}
	}
	return nil
}
