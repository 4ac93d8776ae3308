package caddya2a

import (
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/caddya2a/caddy-a2a/internal/card"
)

// Reservation keeps an upstream to some namespaces. An agent of another
// namespace that dials it is withdrawn.
type Reservation struct {
	// A host, in which * matches any text, with an optional :port.
	Upstream string `json:"upstream,omitempty"`

	// The namespaces that may front it.
	Namespaces []string `json:"namespaces,omitempty"`
}

func (r Reservation) split() (host, port string) {
	if host, port, err := net.SplitHostPort(r.Upstream); err == nil {
		return normalHost(host), normalPort(port)
	}
	return normalHost(strings.Trim(r.Upstream, "[]")), ""
}

func (r Reservation) check() error {
	host, port := r.split()
	if _, err := path.Match(host, ""); err != nil || r.Upstream == "" || strings.ContainsAny(r.Upstream, "/{}") || strings.Trim(port, "0123456789") != "" {
		return fmt.Errorf("reserve %q: expected a host pattern with an optional :port, and no scheme or placeholder; a Caddyfile can use {$NAME}", r.Upstream)
	}
	var errs []error
	for _, namespace := range r.Namespaces {
		errs = append(errs, checkLabel("reserve: namespace", namespace))
	}
	return errors.Join(errs...)
}

// covers errs towards yes: an address that is only known per request, or a port
// that DNS supplies, could be the reserved one.
func (r Reservation) covers(address string) bool {
	if strings.Contains(address, "{") {
		return true
	}
	pattern, wantPort := r.split()
	host, port, err := net.SplitHostPort(address)
	matches, _ := path.Match(pattern, host) // check has seen the pattern
	return err == nil && matches && (wantPort == "" || port == "" || port == wantPort)
}

// missingConsent returns why an agent may not front its upstreams, or nil. Of
// several reservations that cover an address, each must list its namespace.
func (h *Handler) missingConsent(p plan) *card.Withheld {
	namespace, addresses := p.namespace, slices.Concat(p.addresses, p.grpcAddresses)
	for _, r := range h.Reserve {
		if i := slices.IndexFunc(addresses, r.covers); i >= 0 && !slices.Contains(r.Namespaces, namespace) {
			return &card.Withheld{
				Reason: fmt.Sprintf("its upstream %s is reserved for other namespaces by `reserve %s`", addresses[i], r.Upstream),
				Remedy: fmt.Sprintf("ask the upstream's owners to add %s to that line", namespace),
			}
		}
	}
	return nil
}
