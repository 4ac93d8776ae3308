package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestNewOwnerIsNotShownTheFormerOwnersWebhook(t *testing.T) {
	t.Parallel()
	receiver := startReceiver(t)
	g := startGateway(t, relayBlock+declare(echoAgent, startAgent(t, exampleagent.Options{Push: true})))
	client, setting := g.client(echoAgent, owner), hookAt(receiver, "c")
	setting.TaskID = send(t, client, "state input-required").ID
	_, err := client.CreateTaskPushConfig(t.Context(), setting)
	check(t, err)
	shownTo := func(user http.Header) string {
		return rpc(t, g.base(echoAgent), "GetTaskPushNotificationConfig", fmt.Sprintf(`{"taskId":%q,"id":"c"}`, setting.TaskID), user).wantResult().Body +
			rpc(t, g.base(echoAgent), "ListTaskPushNotificationConfigs", fmt.Sprintf(`{"taskId":%q}`, setting.TaskID), user).wantResult().Body
	}
	wantContains(t, "the owner's setting", shownTo(owner), receiver.Addr, hookToken)

	g.admin(http.MethodPut, fmt.Sprintf("/a2a/agents/demo/echo/tasks/%s/owner", setting.TaskID), `{"principal":"other"}`).wantStatus(http.StatusOK)
	wantLacks(t, "the new owner's setting", shownTo(other), receiver.Addr, "client-secret", `"token"`, `"credentials"`)
}

func TestDeleteEndsNoCallbackOfAnotherUser(t *testing.T) {
	t.Parallel()
	agent, receiver := startNamingAgent(t), startReceiver(t)
	g := startGateway(t, relayBlock+declare(echoAgent, agent))
	g.awaitPublished(echoAgent)
	given := registerWebhook(g, agent, "mine", receiver.URL)
	g.sayHello(echoAgent, other, header("Task", "theirs")).wantResult()

	// This agent mixes up its settings, and gives the same one for any task.
	agent.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, rpcResult(r, fmt.Sprintf(`{"id":"c","url":%q,"token":%q}`, given.url, given.credential)))
	}))
	rpc(t, g.base(echoAgent), "DeleteTaskPushNotificationConfig", `{"taskId":"theirs","id":"c"}`, other).wantResult()
	given.notify("mine", "mine").wantStatus(http.StatusNoContent)
	rpc(t, g.base(echoAgent), "DeleteTaskPushNotificationConfig", `{"taskId":"mine","id":"c"}`, owner).wantResult()
	given.notify("mine", "mine").wantStatus(http.StatusUnauthorized)
}

func TestRelayedCredentialsNeedAScheme(t *testing.T) {
	t.Parallel()
	agent, receiver := startAgent(t, exampleagent.Options{Push: true}), startReceiver(t)
	g := startGateway(t, relayBlock+declare(echoAgent, agent))
	client := g.client(echoAgent, owner)
	agent.wantNoCalls(t, func() {
		for _, scheme := range []string{"", "two words"} {
			request := message("hello")
			request.Config = &a2a.SendMessageConfig{PushConfig: hookAt(receiver, "c")}
			request.Config.PushConfig.Auth.Scheme = scheme
			_, err := client.SendMessage(t.Context(), request)
			wantContains(t, "the error", fmt.Sprint(err), "needs a scheme")
		}
	})
}

func TestCallbackFollowsTheScopeAndNotTheName(t *testing.T) {
	t.Parallel()
	agent, receiver := startNamingAgent(t), startReceiver(t)
	g := startGateway(t, relayBlock+declare(echoAgent, agent, nest("ownership", "scope first")))
	g.awaitPublished(echoAgent)
	given := registerWebhook(g, agent, "task", receiver.URL)

	g.reload(relayBlock + declare("demo/renamed", agent, nest("ownership", "scope first")))
	given.notify("task", "task").wantStatus(http.StatusNoContent)
	g.reload(relayBlock + declare(echoAgent, agent, nest("ownership observe", "scope second")))
	receiver.wantNoCalls(t, func() { given.notify("task", "task").wantStatus(http.StatusServiceUnavailable) })
}
