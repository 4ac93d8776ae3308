package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

var pushInterfaces = []exampleagent.Interface{exampleagent.JSONRPC, exampleagent.REST, exampleagent.GRPC, exampleagent.JSONRPC03, exampleagent.REST03}

func TestPushSettingsAreTheTaskOwners(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{Interfaces: pushInterfaces, Push: true})
	g := startGateway(t, isolationBlock(agent))
	for _, via := range pushInterfaces {
		t.Run(via.String(), func(t *testing.T) {
			ctx := t.Context()
			receiver := startReceiver(t)
			client, intruder := newClient(t, g.base(echoAgent), owner, via), newClient(t, g.base(echoAgent), other, via)
			listed := func(client *a2aclient.Client, id a2a.TaskID) (string, error) {
				configs, err := client.ListTaskPushConfigs(ctx, &a2a.ListTaskPushConfigRequest{TaskID: id})
				var urls []string
				for _, config := range configs {
					urls = append(urls, strings.TrimPrefix(config.URL, receiver.URL))
				}
				slices.Sort(urls)
				return strings.Join(urls, " "), err
			}
			wantListed := func(id a2a.TaskID, want string) {
				t.Helper()
				got, err := listed(client, id)
				check(t, err)
				wantEqual(t, "the webhooks", got, want)
			}

			inline := message("state input-required")
			inline.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{ID: "first", URL: receiver.URL + "/inline"}}
			task := sendRequest(t, client, inline)
			eventually(t, "a notification", func() bool { return len(receiver.calls()) > 0 })
			wantContains(t, "the notification", receiver.lastCall(t).Body, string(task.ID))

			_, err := client.CreateTaskPushConfig(ctx, &a2a.PushConfig{TaskID: task.ID, ID: "second", URL: receiver.URL + "/created", Token: "secret"})
			check(t, err)
			getSecond := &a2a.GetTaskPushConfigRequest{TaskID: task.ID, ID: "second"}
			deleteSecond := &a2a.DeleteTaskPushConfigRequest{TaskID: task.ID, ID: "second"}

			agent.wantNoCalls(t, func() {
				_, err := intruder.CreateTaskPushConfig(ctx, &a2a.PushConfig{TaskID: task.ID, ID: "second", URL: receiver.URL + "/stolen"})
				wantError(t, "another user's create", err, a2a.ErrTaskNotFound)
				_, err = intruder.GetTaskPushConfig(ctx, getSecond)
				wantError(t, "another user's get", err, a2a.ErrTaskNotFound)
				_, err = listed(intruder, task.ID)
				wantError(t, "another user's list", err, a2a.ErrTaskNotFound)
				wantError(t, "another user's delete", intruder.DeleteTaskPushConfig(ctx, deleteSecond), a2a.ErrTaskNotFound)
				steal := messageIn(task.ID, "", "hello")
				steal.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{URL: receiver.URL + "/stolen"}}
				_, err = intruder.SendMessage(ctx, steal)
				wantError(t, "another user's inline setting", err, a2a.ErrTaskNotFound)
			})

			got, err := client.GetTaskPushConfig(ctx, getSecond)
			check(t, err)
			wantEqual(t, "the setting", got.URL+" "+got.Token, receiver.URL+"/created secret")
			wantListed(task.ID, "/created /inline")
			check(t, client.DeleteTaskPushConfig(ctx, deleteSecond))
			wantListed(task.ID, "/inline")
		})
	}
}

// Every URL here leads to the test's own agent, which dials none of them.
func TestWebhookRulesHoldInEveryPlace(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]struct {
		settings          string
		accepted, refused []string // up to the port
		refusal           probeError
	}{
		"default": {
			refused: []string{"http://127.0.0.1", "https://127.0.0.1", "https://localhost", "https://[::ffff:127.0.0.1]", "https://2130706433"},
			refusal: probeInvalid,
		},
		"a network": {
			settings: nest("webhooks", "allow 127.0.0.0/8"),
			accepted: []string{"http://127.0.0.1", "https://127.0.0.1"},
			refused:  []string{"ftp://127.0.0.1", "http://user@127.0.0.1", "http://0x7f.1", "//127.0.0.1"},
			refusal:  probeInvalid,
		},
		"a host": {
			settings: nest("webhooks", "allow localhost"),
			accepted: []string{"http://localhost"},
			refused:  []string{"https://127.0.0.1", "http://localhost@127.0.0.1"},
			refusal:  probeInvalid,
		},
		"off": {settings: "webhooks off\n", refused: []string{"https://127.0.0.1"}, refusal: probeNoPush},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agent := startProbedAgent(t)
			g := startGateway(t, basicAuth+rules.settings+declareWithGRPC(agent))
			g.awaitPublished(echoAgent)
			task := newProbedTask(t, g, owner) // a send without a webhook passes under any rules
			rest := strings.TrimPrefix(agent.Addr, "127.0.0.1") + "/hook"

			for _, row := range wire.Table {
				probes := probesFor(row, wire.RoleWebhookURL)
				if len(probes) == 0 && (row.Op.Sends() || row.Op == wire.CreatePushConfig) {
					t.Errorf("%s %s %s has no place for a webhook", row.Op, row.Version, row.Binding)
				}
				for _, p := range probes {
					try := func(hook string) string { return p.request(t, probeValues{hook, task.ID, hook}).send(t, g, owner) }
					for _, start := range rules.accepted {
						wantForwarded(t, agent, p.String(), start+rest, func() string { return try(start + rest) })
					}
					agent.wantNoCalls(t, func() {
						for _, start := range rules.refused {
							wantContains(t, p.String()+", "+start, try(start+rest), rules.refusal[row.Binding])
						}
					})
				}
			}
		})
	}
}

// An owner can still see and remove what was set before webhooks were turned off.
func TestWebhooksOffLeavesSettingsRemovable(t *testing.T) {
	t.Parallel()
	receiver := startReceiver(t)
	agent := startAgent(t, exampleagent.Options{Push: true})
	g := frontAgent(t, agent, nest("webhooks", "allow 127.0.0.1"))
	client := g.client(echoAgent, owner)
	config := &a2a.PushConfig{TaskID: send(t, client, "state input-required").ID, ID: "c", URL: receiver.URL}
	_, err := client.CreateTaskPushConfig(t.Context(), config)
	check(t, err)

	g.stop()
	g.start(basicAuth + "webhooks off" + declare(echoAgent, agent))
	client = g.client(echoAgent, owner)
	_, err = client.CreateTaskPushConfig(t.Context(), config)
	wantError(t, "create", err, a2a.ErrPushNotificationNotSupported)
	count := func() int {
		configs, err := client.ListTaskPushConfigs(t.Context(), &a2a.ListTaskPushConfigRequest{TaskID: config.TaskID})
		check(t, err)
		return len(configs)
	}
	wantEqual(t, "settings before the delete", count(), 1)
	check(t, client.DeleteTaskPushConfig(t.Context(), &a2a.DeleteTaskPushConfigRequest{TaskID: config.TaskID, ID: "c"}))
	wantEqual(t, "settings after the delete", count(), 0)
}

func TestSendRefusedForItsWebhookClaimsNothing(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	params := sendParams("hello", `"contextId":"new"`)
	for _, settings := range []string{`{"url":%q}`, `{"pushNotificationConfig":{"url":%q}}`, `{"config":{"url":%q}}`} {
		withWebhook := `{"configuration":{"taskPushNotificationConfig":` + fmt.Sprintf(settings, agent.URL) + "}," + params[1:]
		wantEqual(t, settings, rpc(t, g.base(echoAgent), "SendMessage", withWebhook, owner).rpcError().Code, rpcInvalidParams)
	}
	rpc(t, g.base(echoAgent), "SendMessage", params, other).wantResult()
}
