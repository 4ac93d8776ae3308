package e2e

import (
	"context"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

const testResolver = "E2E_RESOLVER"

// A gateway that has testResolver in its environment asks that server alone.
func init() {
	if server := os.Getenv(testResolver); server != "" {
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "udp", server)
		}}
	}
}

func skipWithoutSecondLoopback(t *testing.T) {
	probe, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		skipUnlessCI(t, "this system has no second loopback address")
	}
	check(t, probe.Close())
}

// startResolver answers for every name with 127.0.0.n, for each n of lastBytes.
func startResolver(t *testing.T, lastBytes func() []byte) (addr string) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
				for _, n := range lastBytes() {
					m.Answers = append(m.Answers, dnsmessage.Resource{
						Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
						Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, n}},
					})
				}
			}
			answer, _ := m.Pack()
			_, _ = conn.WriteTo(answer, from)
		}
	}()
	return conn.LocalAddr().String()
}

func TestRelayChecksTheAddressAsItDials(t *testing.T) {
	t.Parallel()
	agent, allowed := startNamingAgent(t), startReceiver(t)
	_, port, _ := net.SplitHostPort(allowed.Addr)
	skipWithoutSecondLoopback(t)
	refused, err := net.Listen("tcp", "127.0.0.2:"+port)
	check(t, err)
	defer func() { _ = refused.Close() }()
	var connections atomic.Int32
	go func() {
		for conn, err := refused.Accept(); err == nil; conn, err = refused.Accept() {
			connections.Add(1)
			_ = conn.Close()
		}
	}()

	var lastByte atomic.Uint32
	lastByte.Store(1)
	g := newGateway(t)
	g.Env = []string{testResolver + "=" + startResolver(t, func() []byte { return []byte{byte(lastByte.Load())} })}
	g.start(relayBlock + declare(echoAgent, agent))
	g.awaitPublished(echoAgent)
	plain, secure := registerWebhook(g, agent, "plain", "http://hook.test:"+port), registerWebhook(g, agent, "secure", "https://hook.test:"+port)

	lastByte.Store(2)
	plain.notify("plain", "plain").wantStatus(http.StatusBadGateway)
	secure.notify("secure", "secure").wantStatus(http.StatusBadGateway)
	wantEqual(t, "connections to the refused address", connections.Load(), 0)
	g.awaitLog("push notification not delivered", "not on the allow list")
	wantEqual(t, "a new registration", rpc(t, g.base(echoAgent), "SendMessage", sendWithWebhook("http://hook.test:"+port), owner).rpcError().Code, rpcInvalidParams)

	lastByte.Store(1)
	plain.notify("plain", "plain").wantStatus(http.StatusNoContent)
}
