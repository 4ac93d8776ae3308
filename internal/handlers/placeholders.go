package handlers

import (
	"maps"
	"slices"
	"strings"

	"github.com/caddya2a/caddy-a2a/internal/oidc"
)

// PlaceholderPrefix starts the name of every placeholder that the gateway sets.
const PlaceholderPrefix = "http.a2a."

// placeholders always have a value, since CEL compares an unset one silently.
var placeholders = map[string]struct {
	beforeAuthentication bool
	value                func(*exchange) any
}{
	"agent": {true, func(x *exchange) any { return x.record.Agent }},
	"namespace": {true, func(x *exchange) any {
		namespace, _, _ := strings.Cut(x.record.Agent, "/")
		return namespace
	}},
	"binding":    {true, func(x *exchange) any { return string(x.call.Binding) }},
	"method":     {false, func(x *exchange) any { return string(x.call.Op) }},
	"version":    {false, func(x *exchange) any { return string(x.call.Version) }},
	"streaming":  {false, func(x *exchange) any { return x.call.Op.Streams() }},
	"task_id":    {false, func(x *exchange) any { return x.record.TaskID }},
	"context_id": {false, func(x *exchange) any { return x.record.ContextID }},
	"principal":  {false, func(x *exchange) any { return x.record.Principal }},
}

// Placeholders returns the names, without the prefix, that have their value in
// a `policy` block or, with inAuthenticate, in an `authenticate` block.
func Placeholders(inAuthenticate bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(placeholders)), func(name string) bool {
		return inAuthenticate && !placeholders[name].beforeAuthentication
	})
}

func (x *exchange) placeholder(key string) (any, bool) {
	if key == oidc.MetadataPlaceholder {
		return x.metadataURL(), true
	}
	if name, ours := strings.CutPrefix(key, PlaceholderPrefix); ours {
		if placeholder, known := placeholders[name]; known {
			return placeholder.value(x), true
		}
	}
	return nil, false
}
