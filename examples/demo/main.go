// Command demo starts example agents and the gateway from Caddyfile.example on
// loopback, and shows what the gateway does. Run it from the repository's root:
//
//	go run ./examples/demo
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddya2a/caddy-a2a"
)

// beCaddy is set for the copy of this program that runs as Caddy.
const beCaddy = "A2A_DEMO_BE_CADDY"

func main() {
	if os.Getenv(beCaddy) != "" {
		go func() {
			// Standard input closes when the demo ends, however it ends.
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(0)
		}()
		caddycmd.Main()
		return
	}

	once := flag.Bool("once", false, "exit after the tour, with a non-zero status if a step failed")
	flag.Parse()
	if err := run(*once); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(once bool) error {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer cancel()

	var s stage
	defer s.close()
	if err := s.start(); err != nil {
		return err
	}
	if err := s.tour(ctx); err != nil {
		return fmt.Errorf("%w\n\nCaddy's log:\n%s", err, s.log())
	}
	if once {
		return nil
	}

	s.suggestCommands()
	select {
	case <-ctx.Done():
	case <-s.caddyExited:
	}
	fmt.Println("\nStopped.")
	return nil
}
