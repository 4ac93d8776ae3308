package caddya2a

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/fleet"
)

// agentError is a mistake in one agent, for which the parser can find the line.
type agentError struct {
	name string
	err  error
}

func (e agentError) Error() string { return "agent " + e.name + ": " + e.err.Error() }

// plan is a checked agent.
type plan struct {
	*Agent
	backend
	namespace, name string // name is "namespace/name"
	withdrawn       *card.Withheld
	barred          bool // by a reservation
}

func (h *Handler) settingsOf(p plan) Settings {
	return p.over(h.Namespaces[p.namespace].over(h.Settings))
}

// plans checks the whole config, and returns its agents by name.
func (h *Handler) plans() ([]plan, error) {
	if h.PublicURL == "" {
		return nil, errors.New("public_url is required: the URL at which clients reach the gateway, such as https://agents.example.com")
	}
	if err := errors.Join(h.checkGateway(), h.check(false)); err != nil {
		return nil, err
	}
	if h.MaxBuffered != 0 && h.MaxBuffered/2 < cmp.Or(h.MaxBody, defaultMaxBody) {
		return nil, errors.New("max_buffered must be at least twice max_body, so that one caller cannot take it all")
	}
	var plans []plan
	var defaultAgent string
	places := fleet.Places{}
	for _, namespace := range slices.Sorted(maps.Keys(h.Namespaces)) {
		group := h.Namespaces[namespace]
		if group == nil {
			return nil, fmt.Errorf("namespace %q is null", namespace)
		}
		if err := errors.Join(checkLabel("namespace", namespace), group.check(false)); err != nil {
			return nil, fmt.Errorf("namespace %s: %w", namespace, err)
		}
		for _, name := range slices.Sorted(maps.Keys(group.Agents)) {
			p := plan{Agent: new(valueOf(group.Agents[name])), namespace: namespace, name: namespace + "/" + name}
			var err error
			p.backend, err = p.Agent.backend()
			settings := h.settingsOf(p)
			err = errors.Join(checkLabel("the name", name), err, p.check(true), checkExtraMethods(p.ExtraMethods), settings.checkEntrance())
			p.withdrawn = h.missingConsent(p)
			p.barred = p.withdrawn != nil
			if p.Disabled {
				p.withdrawn = &card.Withheld{Reason: "`disabled` is set", Remedy: "remove `disabled`"}
			}
			if err == nil && !p.barred {
				err = places.Add(p.name, p.addresses, p.basePath, settings.Ownership.Scope != "")
			}
			if p.Default && p.withdrawn == nil {
				if defaultAgent != "" {
					err = fmt.Errorf("%s is the default agent already", defaultAgent)
				}
				defaultAgent = p.name
			}
			if err != nil {
				return nil, agentError{p.name, err}
			}
			plans = append(plans, p)
		}
	}
	if h.Discovery == "private" {
		return plans, new(Settings{Authenticate: h.Authenticate, Principal: h.Principal}).checkEntrance()
	}
	return plans, nil
}
