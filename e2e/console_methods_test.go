package e2e

import (
	"net/http"
	"testing"
)

func TestConsoleNamesTheMethodsOfAPath(t *testing.T) {
	t.Parallel()
	_, console := startConsole(t, "", openConsole())
	for _, c := range []struct{ method, path, allowed string }{
		{http.MethodGet, "/a2a/fetch-card", "POST"},
		{http.MethodDelete, "/a2a/agents", "GET, HEAD"},
		{http.MethodPost, "/a2a/agents/demo/echo/tasks/t/owner", "DELETE, GET, HEAD, PUT"},
	} {
		stranger := do(t, c.method, console+c.path, "").wantStatus(http.StatusUnauthorized)
		wantEqual(t, "what a stranger learns of "+c.path, stranger.Header.Get("Allow"), "")
		refusal := do(t, c.method, console+c.path, "", owner).wantStatus(http.StatusMethodNotAllowed)
		wantEqual(t, "methods of "+c.path, refusal.Header.Get("Allow"), c.allowed)
	}
}
