package caddya2a

import (
	"cmp"
	"net"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2"
)

// normalAddress gives the spellings of one dial address one form. It cannot
// know that two names, or a name and an address, are the same host.
func normalAddress(dial string) string {
	dial = caddy.NewReplacer().ReplaceKnown(dial, "")
	network, host, port, err := caddy.SplitNetworkAddress(dial)
	if err != nil || strings.HasPrefix(network, "unix") {
		return dial
	}
	return net.JoinHostPort(normalHost(host), normalPort(port))
}

// normalPort drops leading zeros. Caddy also dials a range of one port.
func normalPort(port string) string {
	if first, last, isRange := strings.Cut(port, "-"); isRange && normalPort(first) == normalPort(last) {
		port = first
	}
	return cmp.Or(strings.TrimLeft(port, "0"), port)
}

func normalHost(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.IsLoopback() {
			addr = addr.WithZone("")
		}
		host = addr.Unmap().String()
	}
	switch host {
	case "", "localhost", "::1", "::", "0.0.0.0":
		return "127.0.0.1"
	}
	return host
}
