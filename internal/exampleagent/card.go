package exampleagent

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

// cards returns the public card, encoded, and the extended card.
func (o Options) cards() (public []byte, extended *a2a.AgentCard, err error) {
	card, err := o.describe()
	if err != nil {
		return nil, nil, err
	}
	more := *card
	more.Skills = append(slices.Clone(card.Skills), a2a.AgentSkill{
		ID: "extended", Name: "Extended", Description: "Shown to authenticated callers only.", Tags: []string{"example"},
	})
	if _, err := o.signAndEncode(&more, encode10); err != nil {
		return nil, nil, err
	}

	encode := encode10
	if slices.ContainsFunc(o.Interfaces, func(i Interface) bool { return i.Version == a2av0.Version }) {
		encode = encodeHybrid
	}
	public, err = o.signAndEncode(card, encode)
	return public, &more, err
}

func (o Options) describe() (*a2a.AgentCard, error) {
	base, err := url.Parse(o.URL)
	if err != nil || base.Host == "" {
		return nil, fmt.Errorf("cannot advertise %q: not an absolute URL", o.URL)
	}
	card := &a2a.AgentCard{
		Name:               o.Name,
		Description:        "Does what the text of a message says.",
		Version:            "1.0.0",
		Capabilities:       a2a.AgentCapabilities{Streaming: true, PushNotifications: o.Push, ExtendedAgentCard: o.ExtendedCard},
		DefaultInputModes:  []string{"text/plain"},
		DefaultOutputModes: []string{"text/plain", "application/json", "application/octet-stream"},
		Skills: []a2a.AgentSkill{{
			ID: "commands", Name: "Commands", Description: "Echoes, counts, waits and makes files.",
			Tags: []string{"example"}, Examples: []string{"count 3", "wait", "file 5000000", "state input-required"},
		}},
	}
	for _, iface := range o.Interfaces {
		entry := &a2a.AgentInterface{URL: o.URL + iface.Path, ProtocolBinding: iface.Binding, ProtocolVersion: iface.Version}
		if iface.Binding == a2a.TransportProtocolGRPC {
			entry.URL = base.Host
		}
		if iface.Version == a2a.Version {
			entry.Tenant = o.Tenant
		}
		card.SupportedInterfaces = append(card.SupportedInterfaces, entry)
	}

	schemes, required := a2a.NamedSecuritySchemes{}, a2a.SecurityRequirements{}
	if o.BearerToken != "" {
		schemes["bearer"] = a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"}
		required["bearer"] = a2a.SecuritySchemeScopes{}
	}
	if o.APIKey != "" {
		schemes["apiKey"] = a2a.APIKeySecurityScheme{Location: a2a.APIKeySecuritySchemeLocationHeader, Name: APIKeyHeader}
		required["apiKey"] = a2a.SecuritySchemeScopes{}
	}
	if len(schemes) > 0 {
		card.SecuritySchemes, card.SecurityRequirements = schemes, a2a.SecurityRequirementsOptions{required}
	}
	return card, nil
}

// signAndEncode adds a signature to card, if there is a key, over its encoding.
func (o Options) signAndEncode(card *a2a.AgentCard, encode func(*a2a.AgentCard) ([]byte, error)) ([]byte, error) {
	unsigned, err := encode(card)
	if err != nil || o.SigningKey == nil {
		return unsigned, err
	}
	signer, err := a2acrypto.NewSigner(a2acrypto.SignerConfig{PrivateKey: o.SigningKey, KeyID: KeyID})
	if err != nil {
		return nil, err
	}
	signature, err := signer.Sign(context.Background(), unsigned)
	if err != nil {
		return nil, err
	}
	card.Signatures = []a2a.AgentCardSignature{*signature}
	return encode(card)
}

func encode10(card *a2a.AgentCard) ([]byte, error) { return json.MarshalIndent(card, "", "  ") }

// encodeHybrid writes the 0.3 fields beside the 1.0 ones.
func encodeHybrid(card *a2a.AgentCard) ([]byte, error) {
	return a2av0.NewStaticAgentCardProducer(card).(a2asrv.AgentCardJSONProducer).CardJSON(context.Background())
}
