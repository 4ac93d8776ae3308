// Command caddy is standard Caddy plus the a2a module.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddya2a/caddy-a2a"
)

func main() {
	caddycmd.Main()
}
