package caddya2a

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"
)

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// groupName is numbered by the Caddyfile adapter, and says nothing about a route.
var groupName = regexp.MustCompile(`"group":"group\d+"`)

// definitionIDs returns, for each plan, a digest of all settings that apply to it.
func (h *Handler) definitionIDs(plans []plan) []string {
	of := func(outer string, config any) string {
		text, _ := json.Marshal(config) // it was decoded from JSON
		return digest(outer, string(groupName.ReplaceAll(text, nil)))
	}
	gateway := *h
	gateway.Namespaces = nil
	gatewayID, namespaceIDs := of("", gateway), map[string]string{}
	for name, namespace := range h.Namespaces {
		namespaceIDs[name] = of(gatewayID, namespace.Settings)
	}
	ids := make([]string, len(plans))
	for i, plan := range plans {
		ids[i] = of(namespaceIDs[plan.namespace], plan.Agent)
	}
	return ids
}

// gatewayID is equal for handlers that answer the same requests.
func gatewayID(prefix string, plans []plan) string {
	parts := []string{prefix}
	for _, plan := range plans {
		parts = append(parts, plan.name)
	}
	return digest(parts...)
}
