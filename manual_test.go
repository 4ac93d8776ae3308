package caddya2a

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// manual returns the README and the pages under docs, by path.
func manual(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	pages := map[string]string{}
	for _, path := range append(paths, "README.md") {
		pages[path] = readText(t, path)
	}
	return pages
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

var fencedCaddyfile = regexp.MustCompile("(?s)```caddyfile\n(.*?)```")

func TestEveryCaddyfileAdapts(t *testing.T) {
	t.Setenv("PASSWORD_HASH", "a-hash")
	var adapted int
	adapt := func(path, text string) {
		if strings.Contains(text, "rate_limit {") { // its module is not in cmd/caddy
			return
		}
		if _, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), map[string]any{"filename": path}); err != nil {
			t.Errorf("%s: %v\n%s", path, err, text)
		}
		adapted++
	}
	for path, page := range manual(t) {
		for _, block := range fencedCaddyfile.FindAllStringSubmatch(page, -1) {
			adapt(path, block[1])
		}
	}
	adapt("Caddyfile.example", readText(t, "Caddyfile.example"))
	if err := filepath.WalkDir("examples", func(path string, _ fs.DirEntry, err error) error {
		// The files in teams are parts of teams.caddyfile, which imports them.
		if filepath.Ext(path) == ".caddyfile" && filepath.Base(filepath.Dir(path)) != "teams" {
			adapt(path, readText(t, path))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	if adapted < 20 {
		t.Errorf("found only %d Caddyfiles", adapted)
	}
}

var (
	relativeLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

func TestManualLinksResolve(t *testing.T) {
	pages := manual(t)
	for path, page := range pages {
		if path != "README.md" && !strings.Contains(pages["README.md"], "("+filepath.ToSlash(path)+")") {
			t.Errorf("the README does not list %s", path)
		}
		for _, link := range relativeLink.FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			found := err == nil && link[2] == ""
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || link[2] == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			}
			if !found {
				t.Errorf("%s has the broken link %s", path, link[0])
			}
		}
	}
}

func TestExampleIsFormatted(t *testing.T) {
	text := readText(t, "Caddyfile.example")
	if formatted := string(caddyfile.Format([]byte(text))); formatted != text {
		t.Errorf("Caddy would warn at each start; it wants:\n%s", formatted)
	}
}
