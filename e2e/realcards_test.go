package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestRealCardsArePublishedAtTheGateway(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("../../shared/fixtures/real-cards")
	check(t, err)
	files, err := filepath.Glob(root + "/*.json")
	check(t, err)
	if len(files) == 0 {
		t.Skip("the real cards are not distributed with the project")
	}
	forms := map[string]func(string) string{
		"clean": strings.Clone,
		"plain": strings.Clone,
		"bom":   func(text string) string { return "\uFEFF" + text },
		"crlf":  func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
	}
	bodies := map[string]string{}
	server := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/plain/") {
			writeJSON(w, bodies[r.URL.Path])
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, bodies[r.URL.Path])
	})
	g := newGateway(t)
	block := basicAuth + cardFileAgent("trusted/18", root+"/18-nucleus-signed-plain.json", "drop_signature", "trust "+root+"/keys/18-nucleus-signed-plain.jwk")
	server.mu.Lock() // orders these writes before the handler's reads
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		for form, convert := range forms {
			agent := form + "/" + filepath.Base(file)[:2]
			bodies["/"+agent] = convert(string(text))
			block += declare(agent, server, nest("ownership", "scope "+agent), nest("card", "path /"+agent))
		}
	}
	server.mu.Unlock()
	g.start(block)
	g.awaitPublished("trusted/18")

	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			g, number := g.in(t), filepath.Base(file)[:2]
			var results []string
			for form := range forms {
				switch agent := form + "/" + number; number {
				case "02", "03", "18":
					g.wantWithheldFor(agent, "the card is signed")
				case "24":
					g.awaitLog("agent pending", `"`+agent+`"`)
					get(t, g.base(agent)).wantStatus(http.StatusServiceUnavailable)
				default:
					served := awaitCard(t, g.base(agent))
					var endpoints struct {
						URL                                       *string
						SupportedInterfaces, AdditionalInterfaces []struct{ URL *string }
					}
					served.decode(&endpoints)
					var urls []string
					for _, i := range append(slices.Concat(endpoints.SupportedInterfaces, endpoints.AdditionalInterfaces), struct{ URL *string }{endpoints.URL}) {
						if i.URL != nil {
							urls = append(urls, *i.URL)
						}
					}
					wantEqual(t, "endpoints", strings.Join(slices.Compact(urls), " "), g.base(agent))
					results = append(results, strings.NewReplacer(g.base(agent), "B", "\r", "").Replace(served.Body))
				}
			}
			if results = slices.Compact(results); len(results) > 1 {
				t.Errorf("the forms differ: %q", results)
			}
		})
	}
}
