package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// loginByHeaders stands in for forward_auth: it sets X-User and X-Org from the
// headers Login-User and Login-Org, where they are present.
const loginByHeaders = `
authenticate {
	@user header Login-User *
	request_header @user X-User {header.Login-User}
	@org header Login-Org *
	request_header @org X-Org {header.Login-Org}
}
principal {header.X-Org} {header.X-User}
`

func TestWrongOrMissingCredentialsAre401(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	agent.wantNoCalls(t, func() {
		for _, credentials := range []http.Header{nobody, basic("owner", "wrong"), bearer("x"), header("X-A2A-Principal", "owner")} {
			got := g.sayHello(echoAgent, credentials).wantStatus(http.StatusUnauthorized)
			wantContains(t, "challenge", got.Header.Get("WWW-Authenticate"), "Basic")
			wantContains(t, "body", got.Body, `"id":null`, `"error"`)
		}
	})
}

func TestPrincipalNeedsEveryPart(t *testing.T) {
	t.Parallel()
	agent, misspelt, joined := startAgent(t, exampleagent.Options{}), startAgent(t, exampleagent.Options{}), startAgent(t, exampleagent.Options{})
	g := startGateway(t, loginByHeaders+declare(echoAgent, agent)+
		declare("demo/misspelt", misspelt, "principal {http.auth.user.idd}")+
		declare("demo/joined", joined, "principal {header.X-Org}/{header.X-User}"))
	g.awaitPublished(echoAgent, "demo/misspelt", "demo/joined")

	for name, agent := range map[string]*testAgent{echoAgent: agent, "demo/joined": joined} {
		agent.wantNoCalls(t, func() {
			for _, headers := range []http.Header{
				nobody,
				header("Login-User", "u"),
				header("Login-Org", "o"),
				header("Login-Org", "o", "Login-User", ""),
				header("X-Org", "o", "X-User", "u"),
				header("Login-Org", "o", "X-User", "u"),
			} {
				wantEqual(t, fmt.Sprint(name, headers), g.sayHello(name, headers).Status, http.StatusUnauthorized)
			}
		})
		g.sayHello(name, header("Login-Org", "o", "Login-User", "u")).wantResult()
	}
	wantEqual(t, "principal", agent.lastCall(t).Header.Get("X-A2A-Principal"), "o|u")
	g.sayHello("demo/misspelt", header("Login-Org", "o", "Login-User", "u")).wantStatus(http.StatusUnauthorized)
}

func TestPrincipalsAreUnambiguous(t *testing.T) {
	t.Parallel()
	g := startGateway(t, loginByHeaders+declare(echoAgent, startAgent(t, exampleagent.Options{})))
	as := func(org, user string) *a2aclient.Client {
		return g.client(echoAgent, header("Login-Org", org, "Login-User", user))
	}
	client := as("a|b", "c")
	task := send(t, client, "hello")
	for _, lookalike := range []*a2aclient.Client{as("a", "b|c"), as("a%7Cb", "c"), as("A|B", "C")} {
		wantOwnedBy(t, task.ID, client, lookalike)
	}
}

func TestAuthenticationOutsideTheBlock(t *testing.T) {
	t.Parallel()
	bySite, byProxy := startAgent(t, exampleagent.Options{}), startAgent(t, exampleagent.Options{})
	g := newGateway(t)
	g.Site = basicAuthDirective
	g.start("principal {http.auth.user.id}" + declare("demo/site", bySite) + declare("demo/proxy", byProxy, "principal {header.X-User} trusted"))

	client := g.client("demo/site", owner)
	wantOwnedBy(t, send(t, client, "hello").ID, client, g.client("demo/site", other))

	g.awaitPublished("demo/proxy")
	g.sayHello("demo/proxy", owner).wantStatus(http.StatusUnauthorized)
	g.sayHello("demo/proxy", owner, header("X-User", "vouched")).wantResult()
	wantEqual(t, "principal", byProxy.lastCall(t).Header.Get("X-A2A-Principal"), "vouched")
}

func TestForwardAuthNamesThePrincipal(t *testing.T) {
	t.Parallel()
	login := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) {
		switch token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); token {
		case "":
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "sign in", http.StatusUnauthorized)
		case "nameless":
		default:
			w.Header().Set("X-User", token)
		}
	})
	agent := startAgent(t, exampleagent.Options{})
	g := startGateway(t, nest("authenticate", nest("forward_auth "+login.Addr, "uri /check", "copy_headers X-User"))+
		"principal {header.X-User}"+declare(echoAgent, agent))

	client := g.client(echoAgent, bearer("owner"))
	wantOwnedBy(t, send(t, client, "hello").ID, client, g.client(echoAgent, bearer("other")))
	agent.wantNoCalls(t, func() {
		wantEqual(t, "challenge", g.sayHello(echoAgent).wantStatus(http.StatusUnauthorized).Header.Get("WWW-Authenticate"), "Bearer")
		g.sayHello(echoAgent, bearer("nameless"), header("X-User", "owner")).wantStatus(http.StatusUnauthorized)
	})
}

func TestAnonymousAgentBesideAProtectedOne(t *testing.T) {
	t.Parallel()
	public, protected := startAgent(t, exampleagent.Options{}), startAgent(t, exampleagent.Options{})
	g := startGateway(t, basicAuth+declare("demo/public", public, "anonymous")+declare("demo/protected", protected))
	g.awaitPublished("demo/protected")
	g.sayHello("demo/protected").wantStatus(http.StatusUnauthorized)

	stranger, client := g.client("demo/public", nobody), g.client("demo/public", owner)
	wantOwnedBy(t, send(t, stranger, "hello").ID, stranger, client)
	wantEqual(t, "principal", public.lastCall(t).Header.Get("X-A2A-Principal"), "(anonymous)")
	wantOwnedBy(t, send(t, client, "hello").ID, client, stranger)
	wantEqual(t, "principal", public.lastCall(t).Header.Get("X-A2A-Principal"), "owner")
	g.sayHello("demo/public", basic("owner", "wrong")).wantStatus(http.StatusUnauthorized)
}

func TestNoUserCanBeTheAnonymousPrincipal(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{})
	g := startGateway(t, nest("authenticate", "vars user {header.Authorization}")+"principal {vars.user}\nanonymous"+declare(echoAgent, agent))
	stranger := g.client(echoAgent, nobody)
	wantOwnedBy(t, send(t, stranger, "hello").ID, stranger, g.client(echoAgent, header("Authorization", "(anonymous)")))
}

func TestAgentGetsHeadersThatAClientCannotChange(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	g.sayHello(echoAgent, owner, header(
		"X-A2A-Principal", "other", "X-A2A-Agent", "a/b", "X-A2A-Method", "GetTask", "X-A2A-Role", "admin",
		"X_A2A_Principal", "other", "X-HTTP-Method-Override", "DELETE",
		"Connection", "X-A2A-Principal, X-A2A-Agent, X-A2A-Method",
		"A2A-Extensions", "urn:new", "X-A2A-Extensions", "urn:old", "X-Request-Id", "7",
	)).wantResult()

	got := agent.lastCall(t).Header
	for name, want := range map[string]string{
		"X-A2A-Principal": "owner", "X-A2A-Agent": echoAgent, "X-A2A-Method": "SendMessage",
		"X-A2A-Role": "", "X_A2A_Principal": "", "X-HTTP-Method-Override": "",
		"A2A-Extensions": "urn:new", "X-A2A-Extensions": "urn:old", "X-Request-Id": "7", "A2A-Version": "1.0",
	} {
		wantEqual(t, name, strings.Join(got.Values(name), ","), want)
	}
}

func TestWithNoWayToAPrincipalEveryCallIs401(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{})
	g := startGateway(t, declare(echoAgent, agent))
	g.awaitLog(`"warn"`, echoAgent, "principal")
	g.awaitPublished(echoAgent)
	agent.wantNoCalls(t, func() { g.sayHello(echoAgent, owner).wantStatus(http.StatusUnauthorized) })
}

func TestAnonymousCallerCannotBringWhatAuthenticationSets(t *testing.T) {
	t.Parallel()
	login := startScripted(t, "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-User", "owner")
		w.Header().Set("X-Role", "admin")
	})
	g, _ := startBehind(t, nest("forward_auth "+login.Addr, "uri /", "copy_headers X-User X-Role"),
		"principal {header.X-User}", "anonymous", nest("policy", "@plain not header X-Role admin", "error @plain 403"))
	g.sayHello(echoAgent, bearer("token")).wantResult()
	g.sayHello(echoAgent, header("X-Role", "admin")).wantStatus(http.StatusForbidden)
}

func TestOverlongPrincipalIs401(t *testing.T) {
	t.Parallel()
	g, _ := startBehind(t, "vars user {header.Name}", "principal {vars.user}")
	g.sayHello(echoAgent, header("Name", strings.Repeat("x", 4096))).wantResult()
	wantContains(t, "refusal", g.sayHello(echoAgent, header("Name", strings.Repeat("x", 4097))).wantStatus(http.StatusUnauthorized).Body, "4096")
	g.a2aCommand(0, "import", g.writeFile("backup", strings.Join(g.exported(), "")))
}
