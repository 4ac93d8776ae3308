// Command agent runs a small A2A agent to put behind the gateway. It speaks
// JSON-RPC and REST on A2A 1.0 and 0.3, and gRPC on 1.0, all on one port.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func main() {
	options := exampleagent.Options{Interfaces: []exampleagent.Interface{
		exampleagent.JSONRPC, exampleagent.REST, exampleagent.GRPC, exampleagent.JSONRPC03, exampleagent.REST03,
	}}
	listen := flag.String("listen", "127.0.0.1:9001", "`address` to listen on")
	flag.StringVar(&options.URL, "url", "", "`URL` to advertise in the card (default: the listening address)")
	flag.StringVar(&options.Name, "name", "", "`name` in the card")
	flag.StringVar(&options.BearerToken, "bearer", "", "require this bearer `token` on calls")
	flag.StringVar(&options.APIKey, "api-key", "", "require this `key` in the "+exampleagent.APIKeyHeader+" header on calls")
	flag.BoolVar(&options.Push, "push", false, "send push notifications, also to private addresses")
	flag.Parse()

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	if options.URL == "" {
		options.URL = "http://" + listener.Addr().String()
	}
	agent, err := exampleagent.New(options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Listening on http://%s. Send one of these as the text of a message:\n\n%s\n", listener.Addr(), exampleagent.Commands)
	log.Fatal(exampleagent.NewServer(agent).Serve(listener))
}
