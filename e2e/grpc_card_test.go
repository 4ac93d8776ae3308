package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// pbCard returns a JSON card as protobuf, after edits.
func pbCard(t *testing.T, card string, edits ...func(*a2apb.AgentCard)) string {
	t.Helper()
	var message a2apb.AgentCard
	check(t, protojson.Unmarshal([]byte(card), &message))
	for _, edit := range edits {
		edit(&message)
	}
	encoded, err := proto.Marshal(&message)
	check(t, err)
	return string(encoded)
}

// grpcExtendedCard has the scripted agent answer with card.
func (g *gateway) grpcExtendedCard(card string) grpcReply {
	g.t.Helper()
	return g.grpcCall("GetExtendedAgentCard", pbFrame(pbEchoTenant), owner, grpcAnswer(pbFrame(card)))
}

func (r grpcReply) card() *a2apb.AgentCard {
	r.t.Helper()
	var card a2apb.AgentCard
	check(r.t, proto.Unmarshal([]byte(r.wantOK().Body[min(wire.FrameHeaderSize, len(r.Body)):]), &card))
	return &card
}

func TestGRPCExtendedCardGoesThroughTheRules(t *testing.T) {
	t.Parallel()
	g, agent := frontScriptedGRPC(t, answerGRPCAsTold, "webhooks off"+nest("card", "security basic"))
	unknown := pbField(99, "new")
	edited := g.grpcExtendedCard(pbCard(t, cardFor("Edited", agent.URL), func(c *a2apb.AgentCard) {
		c.Capabilities.PushNotifications = new(true)
		c.Skills = []*a2apb.AgentSkill{{Id: "s", SecurityRequirements: []*a2apb.SecurityRequirement{{}}}}
		c.SupportedInterfaces = append(c.SupportedInterfaces, &a2apb.AgentInterface{Url: agent.URL, ProtocolBinding: "WEBSOCKET", ProtocolVersion: "1.0"})
		for _, m := range []proto.Message{c, c.Capabilities, c.Skills[0], c.SupportedInterfaces[0]} {
			m.ProtoReflect().SetUnknown([]byte(unknown))
		}
	}))
	card := edited.card()
	wantLacks(t, "edited", edited.Body, agent.Addr, "WEBSOCKET")
	wantContains(t, "edited", edited.Body, pbField(1, g.base(echoAgent)), pbField(1, g.Addr), pbField(3, echoAgent))
	wantEqual(t, "unknown fields kept", strings.Count(edited.Body, unknown), 4)
	wantEqual(t, "push", card.GetCapabilities().GetPushNotifications(), false)
	wantEqual(t, "scheme", card.GetSecuritySchemes()["basic"].GetHttpAuthSecurityScheme().GetScheme(), "Basic")
	wantEqual(t, "requirement", card.GetSecurityRequirements()[0].GetSchemes()["basic"] != nil, true)
	wantEqual(t, "the skill's requirements", len(card.GetSkills()[0].GetSecurityRequirements()), 0)

	signature := pbField(13, pbField(1, "e30"), pbField(2, "AA"))
	here := pbCard(t, cardFor("Verbatim", g.base(echoAgent)))
	verbatim := signature + unknown + here
	wantEqual(t, "verbatim", g.grpcExtendedCard(verbatim).wantOK().Body, pbFrame(verbatim))

	for text, card := range map[string]string{
		"withheld":         signature + pbCard(t, cardFor("Signed", agent.URL)),
		`repeats "url"`:    here + pbField(3, pbField(1, agent.URL), pbField(1, g.base(echoAgent))),
		`repeats "capabil`: here + pbField(7),
		"a key of it":      here + pbField(8, pbField(1, "k")) + pbField(8, pbField(1, "k")),
		"oneof":            here + pbField(8, pbField(1, "k"), pbField(2, pbField(1), pbField(2))),
		"wire type":        here + "\x18\x01",
		"UTF-8":            here + pbField(10, "\xff"),
		"malformed":        here[:len(here)-1],
		`"name"`:           "",
	} {
		got := g.grpcExtendedCard(card).want(codes.Internal, "INVALID_AGENT_RESPONSE", text)
		wantLacks(t, "refusal", got.Body+got.Message, agent.Addr)
	}
	g.awaitLog("call failed", "drop_signature")

	g.reload(basicAuth + declare(echoAgent, agent, grpcEndpoint(agent), nest("card", "drop_signature")))
	wantEqual(t, "signatures", len(g.grpcExtendedCard(signature+pbCard(t, cardFor("Signed", agent.URL))).card().GetSignatures()), 0)
}

func TestGRPCExtendedCardIsVerifiedAndResigned(t *testing.T) {
	t.Parallel()
	g, key := newGateway(t), newCardKey(t, exampleagent.KeyID)
	sdk := startAgent(t, exampleagent.Options{Name: "Météo <&>", Interfaces: grpcAndHTTP, ExtendedCard: true, SigningKey: key.private, BearerToken: "lent"})
	scripted := startScripted(t, "", answerGRPCAsTold)
	signed := key.sign(t, cardFor("Signed", scripted.URL))
	scripted.setCard(signed)
	g.start(basicAuth + "signing_key " + g.newSigningKey("gateway.pem") + nest("card", "trust "+g.writeFile("keys.json", jwksOfCardKeys(t, key))) +
		declare("demo/sdk", sdk, grpcEndpoint(sdk), `credentials static Authorization "Bearer lent"`, nest("card", "security basic")) +
		declare(echoAgent, scripted, grpcEndpoint(scripted)))
	g.awaitPublished(echoAgent)

	extended, err := newClient(t, g.base("demo/sdk"), owner, exampleagent.GRPC).GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{})
	check(t, err)
	text, err := json.Marshal(extended)
	check(t, err)
	wantLacks(t, "card", string(text), sdk.Addr)
	check(t, g.goVerifies(string(text)))

	unknown := pbField(99, "unsigned")
	resigned := g.grpcExtendedCard(pbCard(t, signed) + unknown)
	wantEqual(t, "is signed", len(resigned.card().GetSignatures()) > 0, true)
	wantLacks(t, "signed", resigned.Body, unknown, scripted.Addr)
	verbatim := pbCard(t, key.sign(t, cardFor("Verbatim", g.base(echoAgent))))
	wantEqual(t, "verbatim", g.grpcExtendedCard(verbatim).wantOK().Body, pbFrame(verbatim))

	for name, card := range map[string]string{
		"unsigned":    pbCard(t, cardFor("Unsigned", g.base(echoAgent))),
		"another key": pbCard(t, newCardKey(t, key.id).sign(t, cardFor("Signed", scripted.URL))),
		"altered":     pbCard(t, signed, func(c *a2apb.AgentCard) { c.Name = "Altered" }),
		"a new flag":  pbCard(t, signed, func(c *a2apb.AgentCard) { c.Capabilities.PushNotifications = new(true) }),
		"unknown field in an interface": pbCard(t, signed, func(c *a2apb.AgentCard) {
			c.SupportedInterfaces[0].ProtoReflect().SetUnknown([]byte(unknown))
		}),
	} {
		t.Run(name, func(t *testing.T) {
			g.in(t).grpcExtendedCard(card).want(codes.Internal, "INVALID_AGENT_RESPONSE", "withheld")
		})
	}
}
